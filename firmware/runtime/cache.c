/* The default cache hooks, for the level 1 data cache of a Cortex-M. */
#include "armsdk/cortex_m.h"
#include "armsdk/hooks.h"

/* The data caches of Cortex-M7, M55 and M85 all have four ways. */
#define WAYS 4u
#define WAY_SHIFT 30

static uint32_t bytes_per_way(void) {
    write_register(SCB_CSSELR, 0);
    barrier();
    return ((read_register(SCB_CCSIDR) >> 13 & 0x7FFFu) + 1) * CACHE_LINE;
}

void armsdk_cache_sweep(uint32_t operation) {
    const uint32_t end = bytes_per_way();
    for (uint32_t set = 0; set < end; set += CACHE_LINE) {
        write_register(operation, set);
        write_register(operation, set | 1u << WAY_SHIFT);
        write_register(operation, set | 2u << WAY_SHIFT);
        write_register(operation, set | 3u << WAY_SHIFT);
    }
}

/* Sweeping the whole cache bounds the cost, however large the range is. */
static void maintain(uint32_t start, uint32_t size, uint32_t by_address, uint32_t by_set) {
    if (read_register(SCB_CCR) & CCR_DATA_CACHE) {
        if (size >= WAYS * bytes_per_way()) {
            armsdk_cache_sweep(by_set);
        } else {
            for (uint32_t line = start; line < start + size; line += CACHE_LINE) {
                write_register(by_address, line);
            }
        }
    }
    barrier();
}

ARMSDK_WEAK void armsdk_cache_clean(const void *start, uint32_t size) {
    maintain(address_of(start), size, SCB_DCCMVAC, SCB_DCCSW);
}

/* A sweep also meets lines of other data, which it must write back. */
ARMSDK_WEAK void armsdk_cache_invalidate(void *start, uint32_t size) {
    maintain(address_of(start), size, SCB_DCIMVAC, SCB_DCCISW);
}
