/* It knows none of armsdk's sections. They fall into the usual ones, which the NPU can reach. */
ENTRY(reset)
SECTIONS
{
    .text 0x10000000 : { KEEP(*(.vectors)) *(.text*) }
    .rodata 0x70000000 : { *(.rodata*) }
    .data 0x31000000 : { *(.data*) }
    .bss : { *(.bss*) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
