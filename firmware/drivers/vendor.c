/* Runs jobs through Arm's ethos-u-core-driver, as vendor SDKs ship it. The application initializes
 * that driver and routes the NPU's interrupt to it. */
#include <stddef.h>

#include "armsdk/hooks.h"
#include "armsdk/vendor.h"

/* That driver compares each payload with the NPU by itself. */
armsdk_status armsdk_npu_init(const armsdk_npu_target *target) {
    (void)target;
    return ARMSDK_OK;
}

armsdk_status armsdk_npu_execute(const armsdk_npu_job *job) {
    uint64_t addresses[ARMSDK_REGION_COUNT];
    size_t sizes[ARMSDK_REGION_COUNT];
    for (int i = 0; i < ARMSDK_REGION_COUNT; i++) {
        addresses[i] = (uintptr_t)job->regions[i].start;
        sizes[i] = job->regions[i].size;
    }
    int regions = ARMSDK_REGION_COUNT;
    while (regions > ARMSDK_FAST_SCRATCH && sizes[regions - 1] == 0) {
        regions--;
    }
    const int payload_size = (int)(job->header_size + job->commands_size);

    armsdk_status status = ARMSDK_ERROR_NOT_INITIALIZED;
    armsdk_npu_lock(); /* With several NPUs, the driver would let two jobs in. */
    struct ethosu_driver *driver = ethosu_reserve_driver();
    if (driver != NULL) {
        armsdk_vendor_job = job;
        const int result =
            ethosu_invoke_v3(driver, job->payload, payload_size, addresses, sizes, regions, NULL);
        armsdk_vendor_job = NULL;
        ethosu_release_driver(driver);
        status = result == 0 ? ARMSDK_OK : ARMSDK_ERROR_NPU_FAULT;
    }
    armsdk_npu_unlock();
    return status;
}
