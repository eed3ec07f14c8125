/* Tells Arm's driver the ports of each job. This definition is weak, so that one in a vendor's SDK
 * wins, and is linked first, so that it wins over the driver's own weak one. */
#include <stddef.h>

#include "armsdk/vendor.h"

const armsdk_npu_job *volatile armsdk_vendor_job;

unsigned int ethosu_config_select(uint64_t address, int index);

/* Index -1 is the command stream. Others' jobs get what the driver would have given them. */
__attribute__((weak)) unsigned int ethosu_config_select(uint64_t address, int index) {
    static const uint8_t usual[] = {NPU_QCONFIG, NPU_REGIONCFG_0, NPU_REGIONCFG_1, NPU_REGIONCFG_2,
                                    NPU_REGIONCFG_3};
    const armsdk_npu_job *job = armsdk_vendor_job;
    (void)address;
    if (index >= ARMSDK_REGION_COUNT) {
        return 1;
    }
    if (job == NULL) {
        return usual[index + 1];
    }
    return index < 0 ? job->qconfig : job->regioncfg >> 2 * index & 3u;
}
