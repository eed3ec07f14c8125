#include "board_config.h"

    .syntax unified
    .thumb

    .section .vectors, "a"
    .word __StackTop
    .word Reset_Handler
    .rept 14 + BOARD_NPU_IRQ
    .word armsdk_fault_handler
    .endr
    .word armsdk_npu_irq_handler

    .text
    .global Reset_Handler
    .thumb_func
Reset_Handler:
    b armsdk_start
