#include "check.h"
#include "ethosu_driver.h"
#include "in_sram.h"
#include "vendor_add.h"

#ifdef OWN_PORTS
/* As a vendor's SDK may define it. This one is wrong for weights in SRAM. */
unsigned int ethosu_config_select(uint64_t address, int index) {
    (void)address;
    return index < 1 ? 2 : 0;
}
#endif

int main(void) {
    CHECK(vendor_add_init() == ARMSDK_OK && in_sram_init() == ARMSDK_OK)
    CHECK_SUM(vendor_add, 0.25f, 0.5f)
    CHECK_SUM(in_sram, 0.75f, 0.5f)
    CHECK(ethosu_config_select(0, -1) == 2 && ethosu_config_select(0, 0) == 3) /* Others' jobs. */
    stand_in.fail = true;
    CHECK(vendor_add_run() == ARMSDK_ERROR_NPU_FAULT)
    CHECK(stand_in.jobs == 3 && !stand_in.reserved)
    stand_in.is_absent = true;
    CHECK(vendor_add_run() == ARMSDK_ERROR_NPU_MISMATCH)
    CHECK(vendor_add_start() == ARMSDK_ERROR_NPU_MISMATCH)
    return 0;
}
