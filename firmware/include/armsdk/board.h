/* Board support: start-up, a UART, time and faults. Models do not depend on any of it. */
#ifndef ARMSDK_BOARD_H
#define ARMSDK_BOARD_H

#include <stdint.h>

/* Here armsdk_time_ms is for timeouts only: it advances in steps of 10, and only while it is being
 * polled. In return no timer interrupt disturbs an inference. */
#include "armsdk/hooks.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ARMSDK_FOREVER UINT32_MAX

/* The UART. A board file's own UART sources define these three. */
void armsdk_uart_init(void);
void armsdk_uart_put(uint8_t byte);
int armsdk_uart_get(uint32_t timeout_ms); /* A byte, or -1 after the timeout. Zero only polls. */

void armsdk_print(const char *text);

/* The CPU's cycle counter, which wraps. The simulator counts instructions in its place. */
uint32_t armsdk_cpu_cycles(void);

/* Sends the byte 0x04, "exit" and the low byte of the status on the UART, then sleeps for good.
 * Returning from main ends here. */
void _exit(int status) __attribute__((noreturn));

typedef struct {
    uint32_t exception; /* Its number: 3 is HardFault, and 16 + n an unexpected interrupt n. */
    uint32_t pc;        /* Both zero if the CPU could not save them, as on a stack overflow. */
    uint32_t lr;
    uint32_t cfsr;
    uint32_t hfsr;
    uint32_t address; /* BFAR or MMFAR where CFSR marks one as valid; else zero. */
} armsdk_fault_info;

/* Called in the fault handler, on a fresh stack. The weak default prints the fault. If it returns,
 * the program exits with status 255. */
void armsdk_on_fault(const armsdk_fault_info *fault);

/* For a board file's own start-up sources. Reset_Handler ends by calling armsdk_start, which sets
 * up memory, the FPU, caches, SysTick and the UART, and runs main. The vector table names these
 * handlers and armsdk_npu_irq_handler. */
void armsdk_start(void) __attribute__((noreturn));
void armsdk_fault_handler(void);
void armsdk_uart_irq_handler(void);

#ifdef __cplusplus
}
#endif

#endif
