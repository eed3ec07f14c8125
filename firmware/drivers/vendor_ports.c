/* Tells Arm's driver the ports of each job. This definition is weak, so that one in a vendor's SDK
 * wins, and is linked first, so that it wins over the driver's own weak one. */
#include "armsdk/vendor.h"

volatile uint32_t armsdk_vendor_selectors;

unsigned int ethosu_config_select(uint64_t address, int index);

/* Index -1 is the command stream. Others' jobs get what the driver would have given them. */
ARMSDK_WEAK unsigned int ethosu_config_select(uint64_t address, int index) {
    static const uint8_t usual[] = {NPU_QCONFIG, NPU_REGIONCFG_0, NPU_REGIONCFG_1, NPU_REGIONCFG_2,
                                    NPU_REGIONCFG_3};
    const uint32_t selectors = armsdk_vendor_selectors;
    (void)address;
    if (selectors != 0) {
        return selectors >> 2 * (index + 1) & 3u;
    }
    return index < ARMSDK_REGION_COUNT ? usual[index + 1] : 1;
}
