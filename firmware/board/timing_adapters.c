#include "armsdk/timing_adapters.h"

#include "armsdk/cortex_m.h"
#include "board_config.h"

#define MODE 0x28u
#define MODE_DYNAMIC_CLOCK 1u
#define VERSION 0x38u
#define KNOWN_VERSION 0x1117u
#define SETTING_COUNT 8u

static const struct {
    uint32_t base;
    uint16_t settings[SETTING_COUNT]; /* Its first registers. */
} adapters[] = {BOARD_TIMING_ADAPTERS};

#define ADAPTER_COUNT (sizeof adapters / sizeof *adapters)

void armsdk_set_timing_adapters(void) {
    for (uint32_t i = 0; i < ADAPTER_COUNT; i++) {
        const uint32_t base = adapters[i].base;
        if (read_register(base + VERSION) == KNOWN_VERSION) {
            for (uint32_t j = 0; j < SETTING_COUNT; j++) {
                write_register(base + 4 * j, adapters[i].settings[j]);
            }
            write_register(base + MODE, MODE_DYNAMIC_CLOCK);
        }
    }
}

bool armsdk_timing_adapters_are_set(void) {
    bool are_set = true;
    for (uint32_t i = 0; i < ADAPTER_COUNT; i++) {
        const uint32_t base = adapters[i].base;
        are_set &= read_register(base + VERSION) == KNOWN_VERSION;
        for (uint32_t j = 0; j < SETTING_COUNT; j++) {
            are_set &= read_register(base + 4 * j) == adapters[i].settings[j];
        }
    }
    return are_set;
}
