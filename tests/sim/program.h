/* All that a test program needs to start, print and end, without armsdk's board support. */
#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))

#ifndef UART
#define UART 0x59303000u
#endif

int main(void);

static void put(uint8_t byte) {
    while (REG(UART + 4) & 1) {
    }
    REG(UART) = byte;
}

static void print(const char *text) {
    while (*text) {
        put((uint8_t)*text++);
    }
}

static inline void put_word(uint32_t word) {
    for (int shift = 0; shift < 32; shift += 8) {
        put((uint8_t)(word >> shift));
    }
}

void start(void) {
    REG(0xE000ED88) |= 0xF << 20; /* The FPU and Helium. */
    REG(UART + 0x10) = 16;
    REG(UART + 8) = 1;
    int status = main();
    print("\004exit");
    put((uint8_t)status);
    for (;;) {
        __asm__ volatile("wfi");
    }
}

/* It has no fault handlers, so a fault locks the CPU up. */
__attribute__((section(".vectors"), used)) static const void *const vectors[16] = {
    (void *)0x30008000, start};
