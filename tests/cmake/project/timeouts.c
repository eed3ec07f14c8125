#include "add.h"
#include "armsdk/board.h"
#include "armsdk/npu.h"
#include "board_config.h"
#include "check.h"

#define NVIC_ICER ((volatile uint32_t *)0xE000E180)

int main(void) {
    CHECK(armsdk_uart_get(0) == -1)
    const uint32_t start = armsdk_time_ms();
    CHECK(armsdk_uart_get(30) == -1)
    CHECK(armsdk_time_ms() - start == 40)

    CHECK(add_init() == ARMSDK_OK)
    NVIC_ICER[BOARD_NPU_IRQ / 32] = 1u << BOARD_NPU_IRQ % 32;
    armsdk_npu_set_timeout(30);
    CHECK(add_run() == ARMSDK_ERROR_NPU_TIMEOUT)

    CHECK(add_start() == ARMSDK_OK)
    while (add_poll() == ARMSDK_BUSY) { /* It needs no interrupt. */
    }
    CHECK(add_poll() == ARMSDK_OK)

    armsdk_npu_set_timeout(30000);
    CHECK(add_init() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
    return 0;
}
