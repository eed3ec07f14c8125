/* Firmware with nothing of armsdk but a model: its own vectors, start-up and linker script. */
#include "add.h"
#include "armsdk/npu.h"
#include "check.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define UART(offset) REGISTER(0x59303000 + (offset))

__attribute__((noinline)) static int application(void) {
    CHECK(add_init() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
    return 0;
}

void reset(void) {
    CPACR |= 0xFu << 20;
    UART(0x10) = 217;
    UART(0x08) = 1;
    const char ending[] = {4, 'e', 'x', 'i', 't', (char)application()};
    for (unsigned i = 0; i < sizeof ending; i++) {
        while (UART(0x04) & 1) {
        }
        UART(0x00) = ending[i];
    }
    for (;;) {
    }
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x30008000, reset, [16 + 56] = armsdk_npu_irq_handler};
