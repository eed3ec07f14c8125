/* What models need of Zephyr, besides its Ethos-U driver. */
#include <string.h>

#include <zephyr/init.h>
#include <zephyr/kernel.h>

#include "armsdk/hooks.h"

static K_MUTEX_DEFINE(npu_mutex);

void armsdk_npu_lock(void) {
    k_mutex_lock(&npu_mutex, K_FOREVER);
}

void armsdk_npu_unlock(void) {
    k_mutex_unlock(&npu_mutex);
}

#if DT_HAS_CHOSEN(armsdk_sram)
extern uint8_t armsdk_sram_weights_start[], armsdk_sram_weights_end[], armsdk_sram_weights_load[];

static int copy_weights(void) {
    memcpy(armsdk_sram_weights_start, armsdk_sram_weights_load,
           (size_t)(armsdk_sram_weights_end - armsdk_sram_weights_start));
    return 0;
}

SYS_INIT(copy_weights, POST_KERNEL, CONFIG_KERNEL_INIT_PRIORITY_DEVICE);
#endif
