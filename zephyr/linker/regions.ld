/* The memory regions that the devicetree chooses as armsdk,external and armsdk,sram. */
#define ARMSDK_REGION(role) LINKER_DT_NODE_REGION_NAME_TOKEN(DT_CHOSEN(role))

#if DT_HAS_CHOSEN(armsdk_external)
#define ARMSDK_LOADED_REGION ARMSDK_REGION(armsdk_external)
.armsdk_external_weights : ALIGN(32) {
    *(.armsdk.rom.external.*)
} > ARMSDK_LOADED_REGION
#else
#define ARMSDK_LOADED_REGION ROMABLE_REGION
#endif

#if DT_HAS_CHOSEN(armsdk_sram)
.armsdk_sram (NOLOAD) : ALIGN(32) {
    *(.armsdk.ram.sram.*)
} > ARMSDK_REGION(armsdk_sram)

.armsdk_sram_weights : ALIGN(32) {
    armsdk_sram_weights_start = .;
    *(.armsdk.rom.sram.*)
    armsdk_sram_weights_end = .;
} > ARMSDK_REGION(armsdk_sram) AT > ARMSDK_LOADED_REGION
armsdk_sram_weights_load = LOADADDR(.armsdk_sram_weights);
#endif

#if DT_HAS_CHOSEN(armsdk_external)
.armsdk_external (NOLOAD) : ALIGN(32) {
    *(.armsdk.ram.external.*)
} > ARMSDK_LOADED_REGION
#endif
