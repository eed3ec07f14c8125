/* Prints the instructions of one inference as on a CPU with a 32 KiB data cache. QEMU has none,
 * so the default cache hooks are compiled here with two registers reading as they would there. */
#include <stdio.h>

#include "armsdk/board.h"
#include "armsdk/cortex_m.h"
#include "model.h"

#define CCSIDR_256_SETS (255u << 13)
#define read_register(address)                                                                     \
    (read_register(address) | ((address) == SCB_CCR ? CCR_DATA_CACHE : CCSIDR_256_SETS))

#include "cache.c"

int main(void) {
    if (model_init() != ARMSDK_OK) {
        return 1;
    }
    const uint32_t start = armsdk_cpu_cycles();
    const armsdk_status status = model_run();
    printf("%lu\n", (unsigned long)(armsdk_cpu_cycles() - start));
    return status != ARMSDK_OK;
}
