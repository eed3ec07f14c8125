#include <string.h>

#include "add.h"
#include "check.h"
#include "fill.h"
#include "kws.h"

int main(void) {
    int8_t wanted[KWS_OUTPUT_0_COUNT];
    CHECK(kws_start() == ARMSDK_ERROR_NOT_INITIALIZED)
    CHECK(kws_init() == ARMSDK_OK && add_init() == ARMSDK_OK)
    CHECK(kws_poll() == ARMSDK_ERROR_NOT_STARTED)
    fill(kws_input_0(), KWS_INPUT_0_COUNT, 1);
    CHECK(kws_run() == ARMSDK_OK)
    memcpy(wanted, kws_output_0(), sizeof wanted);

    fill(kws_input_0(), KWS_INPUT_0_COUNT, 1);
    CHECK(kws_start() == ARMSDK_OK)
    CHECK(kws_start() == ARMSDK_BUSY && kws_run() == ARMSDK_BUSY)
    CHECK(kws_reset() == ARMSDK_BUSY && kws_init() == ARMSDK_BUSY)
    volatile uint32_t other_work = 0;
    while (kws_poll() == ARMSDK_BUSY) {
        for (int i = 0; i < 1000; i++) {
            other_work++;
        }
    }
    CHECK(other_work > 0 && kws_poll() == ARMSDK_OK)
    CHECK(memcmp(wanted, kws_output_0(), sizeof wanted) == 0)

    /* Another model takes its turn, whether it is run or started. */
    fill(kws_input_0(), KWS_INPUT_0_COUNT, 1);
    CHECK(kws_start() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
    CHECK(kws_poll() == ARMSDK_OK && memcmp(wanted, kws_output_0(), sizeof wanted) == 0)
    fill(kws_input_0(), KWS_INPUT_0_COUNT, 1);
    *add_input_0() = *add_input_1() = 0.5f;
    CHECK(kws_start() == ARMSDK_OK && add_start() == ARMSDK_OK)
    while (add_poll() == ARMSDK_BUSY) {
    }
    CHECK(add_poll() == ARMSDK_OK && *add_output_0() > 0.97f && *add_output_0() < 1.03f)
    CHECK(kws_wait() == ARMSDK_OK && memcmp(wanted, kws_output_0(), sizeof wanted) == 0)
    return 0;
}
