/* The CMSDK UART, 8N1. A board file's own UART sources replace this file. */
#include "armsdk/board.h"
#include "armsdk/cortex_m.h"
#include "board_config.h"

#define DATA (BOARD_UART_BASE + 0x00)
#define STATE (BOARD_UART_BASE + 0x04)
#define CTRL (BOARD_UART_BASE + 0x08)
#define INTCLEAR (BOARD_UART_BASE + 0x0C)
#define BAUDDIV (BOARD_UART_BASE + 0x10)

#define STATE_TX_FULL 1u
#define STATE_RX_FULL 2u
#define CTRL_TX_AND_RX 3u
#define CTRL_RX_INTERRUPT 8u
#define INTCLEAR_RX 2u

static bool has_byte(void) {
    return (read_register(STATE) & STATE_RX_FULL) != 0;
}

void armsdk_uart_init(void) {
    write_register(BAUDDIV, (BOARD_UART_HZ + BOARD_UART_BAUD / 2) / BOARD_UART_BAUD);
#ifdef BOARD_UART_RX_IRQ
    write_register(CTRL, CTRL_TX_AND_RX | CTRL_RX_INTERRUPT);
    enable_interrupt(BOARD_UART_RX_IRQ);
#else
    write_register(CTRL, CTRL_TX_AND_RX);
#endif
    /* Drops a stale byte. QEMU also needs this read to notice that the receiver is on. */
    (void)read_register(DATA);
}

void armsdk_uart_put(uint8_t byte) {
    while (read_register(STATE) & STATE_TX_FULL) {
    }
    write_register(DATA, byte);
}

/* The interrupt only ends a sleep. The byte stays in the UART. */
void armsdk_uart_irq_handler(void) {
    write_register(INTCLEAR, INTCLEAR_RX);
}

static void sleep_until_byte_or_tick(void) {
#ifdef BOARD_UART_RX_IRQ
    /* Where its handler cannot run, the interrupt would not wake the CPU, or not let it sleep. */
    if (!interrupts_held_back()) {
        const uint32_t mask = mask_interrupts();
        if (!has_byte()) {
            armsdk_idle();
        }
        restore_interrupts(mask);
    }
#endif
}

int armsdk_uart_get(uint32_t timeout_ms) {
    const uint32_t start = armsdk_time_ms();
    while (!has_byte()) {
        if (timeout_ms == 0 || armsdk_time_ms() - start > timeout_ms) {
            return -1;
        }
        sleep_until_byte_or_tick();
    }
    return (int)(read_register(DATA) & 0xFF);
}
