/* How a copy of Arm's ethos-u-core-driver chooses the NPU's ports. Not for applications. */
#ifndef ARMSDK_VENDOR_H
#define ARMSDK_VENDOR_H

#include "armsdk/job.h"

/* Copies from March 2025 on ask ethosu_config_select for each job. Their version numbers do not
 * tell, so this counts whether the header declares it. */
#define ARMSDK_JOINED(a, b) a##b
#define ARMSDK_NUMBERED(name, number) ARMSDK_JOINED(name, number)
#define ethosu_config_select ARMSDK_NUMBERED(armsdk_unused_, __COUNTER__)
#include "ethosu_driver.h"
#undef ethosu_config_select
#if __COUNTER__ == 0
#define ARMSDK_DRIVER_HAS_FIXED_PORTS
#endif

/* The driver's defaults, unless its target defines others. Selectors 2 and 3 are external. */
#ifndef NPU_QCONFIG
#define NPU_QCONFIG 2
#endif
#ifndef NPU_REGIONCFG_0
#define NPU_REGIONCFG_0 3
#endif
#if !defined(NPU_REGIONCFG_1) && defined(ETHOSU65)
#define NPU_REGIONCFG_1 2
#elif !defined(NPU_REGIONCFG_1)
#define NPU_REGIONCFG_1 0
#endif
#ifndef NPU_REGIONCFG_2
#define NPU_REGIONCFG_2 1
#endif
#ifndef NPU_REGIONCFG_3
#define NPU_REGIONCFG_3 1
#endif

/* While armsdk hands a job to the driver: two bits for its commands, then two for each region. */
extern volatile uint32_t armsdk_vendor_selectors;

static inline uint32_t armsdk_selectors_of(const armsdk_npu_job *job, uint32_t lent_selectors) {
    return 1u << 31 | lent_selectors << 10 | (uint32_t)job->regioncfg << 2 | job->qconfig;
}

/* NULL if the driver has no such NPU. Built for several kinds, it must be told which. */
static inline struct ethosu_driver *armsdk_reserve_driver(uint32_t config) {
#if defined(ETHOSU_MULTI_VARIANT) || defined(ETHOSU_MULTI_DEVICE)
    return ethosu_reserve_driver_ex(config >> 28, config & 15u);
#else
    (void)config;
    return ethosu_reserve_driver();
#endif
}

#endif
