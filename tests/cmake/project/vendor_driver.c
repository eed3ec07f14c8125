#include "check.h"
#include "ethosu_driver.h"
#include "vendor_add.h"

int main(void) {
    CHECK(vendor_add_init() == ARMSDK_OK)
    CHECK_SUM(vendor_add, 0.25f, 0.5f)
    stand_in.fail = true;
    CHECK(vendor_add_run() == ARMSDK_ERROR_NPU_FAULT)
    CHECK(stand_in.jobs == 2 && !stand_in.reserved)
    return 0;
}
