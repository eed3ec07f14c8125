/* A polled UART. For another chip, these three functions call its vendor's driver. */
#include "armsdk/board.h"
#include "board_config.h"

typedef struct {
    uint32_t data, state, control, interrupt, divisor;
} uart_registers;

#define UART ((volatile uart_registers *)BOARD_UART_BASE)
#define TRANSMIT 1u
#define RECEIVE 2u

void armsdk_uart_init(void) {
    UART->divisor = BOARD_UART_HZ / BOARD_UART_BAUD;
    UART->control = TRANSMIT | RECEIVE;
    (void)UART->data; /* Drops a stale byte. */
}

void armsdk_uart_put(uint8_t byte) {
    while (UART->state & TRANSMIT) {
    }
    UART->data = byte;
}

int armsdk_uart_get(uint32_t timeout_ms) {
    const uint32_t start = armsdk_time_ms();
    while (!(UART->state & RECEIVE)) {
        if (timeout_ms == 0 || armsdk_time_ms() - start > timeout_ms) {
            return -1;
        }
    }
    return (int)(UART->data & 0xFF);
}
