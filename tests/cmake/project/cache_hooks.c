/* Maintains the cache line by line, as CMSIS does, but for the fault that FAULT names. */
#include "add.h"
#include "armsdk/cortex_m.h"
#include "check.h"

enum { NONE, NO_CLEAN, NO_INVALIDATE, SHORT_CLEAN, UNCACHED, NO_WAIT };

static void maintain(uint32_t operation, const void *start, uint32_t size) {
    for (uint32_t offset = 0; FAULT != UNCACHED && offset < size; offset += CACHE_LINE) {
        write_register(operation, address_of(start) + offset);
    }
}

void armsdk_cache_clean(const void *start, uint32_t size) {
    const uint32_t skipped = FAULT == NO_CLEAN ? size : FAULT == SHORT_CLEAN ? CACHE_LINE : 0;
    maintain(SCB_DCCMVAC, (const char *)start + skipped, size - skipped);
}

void armsdk_cache_invalidate(void *start, uint32_t size) {
    maintain(SCB_DCIMVAC, start, FAULT == NO_INVALIDATE ? 0 : size);
}

/* One region of the MPU, with the attributes of normal memory that is not cached. */
static void make_sram_uncached(void) {
    write_register(0xE000EDC0u, 0x44);
    write_register(0xE000ED98u, 5);
    write_register(0xE000ED9Cu, 0x31000000u | 3);
    write_register(0xE000EDA0u, 0x311FFFE0u | 1);
    write_register(0xE000ED94u, 5);
    barrier();
}

int main(void) {
    if (FAULT == UNCACHED) {
        make_sram_uncached();
    }
    CHECK(add_init() == ARMSDK_OK)
    if (FAULT == NO_WAIT) {
        const volatile uint8_t *arena = add_descriptor.arenas[0].start;
        CHECK(add_start() == ARMSDK_OK)
        for (uint32_t i = 0; i < ADD_SRAM_ARENA_SIZE; i++) {
            (void)arena[i];
        }
    }
    CHECK_SUM(add, 0.25f, 0.5f)
    CHECK_SUM(add, 0.5f, 0.125f)
    return 0;
}
