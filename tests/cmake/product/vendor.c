#include <string.h>

#include "check.h"
#include "ethosu_driver.h"
#include "fill.h"
#include "vendor_add.h"
#include "vendor_kws.h"

ARMSDK_IN_RAM("sram.frame") static int8_t frame[VENDOR_KWS_INPUT_0_BUFFER_SIZE];

int main(void) {
    int8_t wanted[VENDOR_KWS_OUTPUT_0_COUNT];
    CHECK(vendor_kws_init() == ARMSDK_OK && vendor_add_init() == ARMSDK_OK)
    fill(vendor_kws_input_0(), sizeof frame, 1);
    CHECK(vendor_kws_run() == ARMSDK_OK)
    memcpy(wanted, vendor_kws_output_0(), sizeof wanted);

    fill(frame, sizeof frame, 1);
    CHECK(vendor_kws_start_with(&(armsdk_range){frame, sizeof frame}, NULL) == ARMSDK_OK)
    CHECK(vendor_kws_poll() == ARMSDK_BUSY)
    CHECK_SUM(vendor_add, 0.25f, 0.5f)
    CHECK(vendor_kws_poll() == ARMSDK_OK && !stand_in.reserved)
    CHECK(memcmp(wanted, vendor_kws_output_0(), sizeof wanted) == 0)
    return 0;
}
