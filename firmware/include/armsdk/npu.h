/* What an application needs of armsdk's Ethos-U driver. Models start the NPU themselves. */
#ifndef ARMSDK_NPU_H
#define ARMSDK_NPU_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies of the NPU's registers, which explain an ARMSDK_ERROR_NPU_* status. */
typedef struct {
    uint32_t config; /* CONFIG and ID, from the latest init. */
    uint32_t id;
    uint32_t status; /* STATUS and QREAD, from the latest failure. */
    uint32_t qread;
} armsdk_npu_report;

const armsdk_npu_report *armsdk_npu_last_report(void);

/* Belongs in the vector table, at the interrupt of each NPU, as long as they take turns. */
void armsdk_npu_irq_handler(void);

/* The handler for the NPU whose registers are at `base`, for NPUs that work at once. */
void armsdk_npu_irq_handler_at(uint32_t base);

/* How long one command stream may run. The default is 30 seconds. */
void armsdk_npu_set_timeout(uint32_t milliseconds);

/* The active cycles of the NPU that was used last, since its latest init or failure. */
uint64_t armsdk_npu_cycles(void);

#ifdef __cplusplus
}
#endif

#endif
