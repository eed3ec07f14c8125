#include "serial.h"

#include "armsdk/board.h"
#include "board_config.h"

#define SERIAL ((struct serial *)BOARD_UART_BASE)

void armsdk_uart_init(void) {
    SERIAL->divisor = BOARD_UART_HZ / BOARD_UART_BAUD;
    SERIAL->control = 3;
    (void)SERIAL->data;
    armsdk_print("my own UART\n");
}

void armsdk_uart_put(uint8_t byte) {
    while (SERIAL->state & 1) {
    }
    SERIAL->data = byte;
}

int armsdk_uart_get(uint32_t timeout_ms) {
    const uint32_t start = armsdk_time_ms();
    while (!(SERIAL->state & 2)) {
        if (armsdk_time_ms() - start >= timeout_ms) {
            return -1;
        }
    }
    return (int)SERIAL->data;
}
