/* Start-up with nothing of armsdk but the NPU's handler. */
#include "armsdk/npu.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define UART(offset) REGISTER(0x59303000 + (offset))

int application(void);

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

__attribute__((weak)) void first_npu_handler(void) {
    armsdk_npu_irq_handler();
}

__attribute__((weak)) void second_npu_handler(void) {
    armsdk_npu_irq_handler();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x30008000, reset, [16 + 55] = second_npu_handler,
    [16 + 56] = first_npu_handler};
