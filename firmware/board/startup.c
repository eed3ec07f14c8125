/* The vector table and the reset handler. A board file's own start-up sources replace this file. */
#include "armsdk/board.h"
#include "armsdk/npu.h"
#include "board_config.h"

#define FIRST_IRQ 16

extern uint32_t __StackTop[];

void Reset_Handler(void);

/* A debugger may jump here without a reset, so the stack pointer cannot be trusted. */
__attribute__((naked)) void Reset_Handler(void) {
    __asm__("ldr r0, =__StackTop\n"
            "mov sp, r0\n"
            "b armsdk_start\n"
            ".ltorg");
}

/* Stands in where the image has no armsdk NPU driver. */
__attribute__((weak)) void armsdk_npu_irq_handler(void) {
    armsdk_fault_handler();
}

/* Stands in where the board's own UART sources use no interrupt. */
__attribute__((weak)) void armsdk_uart_irq_handler(void) {
    armsdk_fault_handler();
}

/* Every entry is first filled with the fault handler, and the handled ones then replaced. */
#pragma GCC diagnostic ignored "-Woverride-init"

__extension__ __attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void);
    void (*exceptions[FIRST_IRQ - 2])(void);
    void (*interrupts[BOARD_IRQ_COUNT])(void);
} vectors = {
    .stack = __StackTop,
    .reset = Reset_Handler,
    .exceptions = {[0 ... FIRST_IRQ - 3] = armsdk_fault_handler},
    .interrupts =
        {
            [0 ... BOARD_IRQ_COUNT - 1] = armsdk_fault_handler,
            [BOARD_NPU_IRQ] = armsdk_npu_irq_handler,
#ifdef BOARD_UART_RX_IRQ
            [BOARD_UART_RX_IRQ] = armsdk_uart_irq_handler,
#endif
        },
};
