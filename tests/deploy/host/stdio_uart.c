/* Standard input and output as the test runner's UART. */
#include <stdio.h>
#include <stdlib.h>

#include "armsdk/board.h"

void armsdk_uart_put(uint8_t byte) {
    putchar(byte);
}

int armsdk_uart_get(uint32_t timeout_ms) {
    (void)timeout_ms;
    int byte = getchar();
    if (byte == EOF) {
        exit(0);
    }
    return byte;
}
