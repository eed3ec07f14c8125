#include <stdint.h>

static inline void fill(void *data, uint32_t size, uint32_t seed) {
    for (uint32_t i = 0; i < size; i++) {
        seed = seed * 1664525 + 1013904223;
        ((int8_t *)data)[i] = (int8_t)(80 + (int8_t)(seed >> 24) / 16);
    }
}
