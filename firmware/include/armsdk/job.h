/* How generated models call the NPU driver. Not for applications: it may change with armsdk. */
#ifndef ARMSDK_JOB_H
#define ARMSDK_JOB_H

#include "armsdk/model.h"

typedef struct {
    uint32_t base; /* The NPU's registers. */
    uint32_t irq;
    uint32_t config; /* The CONFIG and ID that the model was compiled for. */
    uint32_t id;
} armsdk_npu_target;

enum { ARMSDK_WEIGHTS, ARMSDK_SCRATCH, ARMSDK_FAST_SCRATCH, ARMSDK_REGION_COUNT };

/* One command stream. Scratch, fast scratch and results are whole cache lines. */
typedef struct {
    const uint8_t *payload; /* Vela's header, then the commands. */
    uint32_t header_size;
    uint32_t commands_size;
    armsdk_range regions[ARMSDK_REGION_COUNT];
    uint32_t qconfig;
    uint32_t regioncfg;
    const armsdk_range *results; /* What the CPU reads afterwards. */
    uint32_t result_count;
} armsdk_npu_job;

/* Runs a job, with the cache maintenance that it needs. */
armsdk_status armsdk_npu_run(const armsdk_npu_job *job);

/* A driver defines these two. */
armsdk_status armsdk_npu_init(const armsdk_npu_target *target);
armsdk_status armsdk_npu_execute(const armsdk_npu_job *job);

#endif
