#include <stdint.h>

struct serial {
    volatile uint32_t data, state, control, interrupts, divisor;
};
