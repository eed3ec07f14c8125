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

/* The job that armsdk has handed to the driver, if any. */
extern const armsdk_npu_job *volatile armsdk_vendor_job;

#endif
