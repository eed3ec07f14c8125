/* How generated models call the NPU driver. Not for applications: it may change with armsdk. */
#ifndef ARMSDK_JOB_H
#define ARMSDK_JOB_H

#include "armsdk/model.h"

/* The starts of the names of a model's sections. Zephyr's linker script needs others. */
#ifndef ARMSDK_RAM_SECTION
#define ARMSDK_RAM_SECTION ".bss.armsdk"
#define ARMSDK_ROM_SECTION ".rodata.armsdk"
#endif

enum { ARMSDK_ACCESS_PRIVILEGED = 1, ARMSDK_ACCESS_NON_SECURE = 2 };

typedef struct __attribute__((packed)) {
    uint8_t offset;
    uint32_t value;
} armsdk_npu_setting;

typedef struct {
    uint32_t base;   /* The NPU's registers. */
    uint32_t config; /* The CONFIG and ID that the model was compiled for. */
    uint32_t id;
    uint32_t polls_per_ms;                     /* At most, on this CPU. */
    uint32_t (*translate)(const void *memory); /* Gives the address at which the NPU sees it. */
    const armsdk_npu_setting *settings;        /* Written after a reset, up to an offset of 0. */
    uint16_t irq;
    uint8_t access;
} armsdk_npu_target;

/* For the default clock. */
extern uint32_t armsdk_polls_per_ms;

enum { ARMSDK_WEIGHTS, ARMSDK_SCRATCH, ARMSDK_FAST_SCRATCH, ARMSDK_RESIDENT, ARMSDK_REGION_COUNT };

/* One command stream. Scratch, fast scratch and results are whole cache lines. */
typedef struct {
    const armsdk_npu_target *npu;
    const uint8_t *payload; /* Vela's header, then the commands. */
    uint32_t header_size;
    uint32_t commands_size;
    armsdk_range regions[ARMSDK_REGION_COUNT];
    const armsdk_range *results; /* What the CPU reads afterwards. */
    uint16_t result_count;
    uint8_t qconfig;
    uint8_t regioncfg;
} armsdk_npu_job;

/* Runs a job, with the cache maintenance that it needs. */
armsdk_status armsdk_npu_run(const armsdk_npu_job *job);

/* A driver defines these two. */
armsdk_status armsdk_npu_init(const armsdk_npu_target *target);
armsdk_status armsdk_npu_execute(const armsdk_npu_job *job);

#endif
