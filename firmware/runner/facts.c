/* What the host may ask about armsdk's own board support. */
#include "armsdk/board.h"
#include "armsdk/cortex_m.h"
#include "armsdk/timing_adapters.h"
#include "board_config.h"
#include "extras.h"

armsdk_range runner_facts(void) {
    static uint32_t words[5];
    words[0] = read_register(SCB_CPUID);
    words[1] = read_register(SCB_CCR);
    words[2] = read_register(SCB_CLIDR);
    words[3] = armsdk_time_ms();
#ifdef BOARD_TIMING_ADAPTERS
    words[4] = armsdk_timing_adapters_are_set();
#endif
    return (armsdk_range){words, sizeof words};
}
