/* How generated models call the NPU driver. Not for applications: it may change with armsdk. */
#ifndef ARMSDK_JOB_H
#define ARMSDK_JOB_H

#include <stdbool.h>

#include "armsdk/model.h"

enum { ARMSDK_ACCESS_PRIVILEGED = 1, ARMSDK_ACCESS_NON_SECURE = 2 };

typedef struct ARMSDK_PACKED {
    uint8_t offset;
    uint32_t value;
} armsdk_npu_setting;

typedef struct {
    uint32_t base;                             /* The NPU's registers. */
    uint32_t config;                           /* What its CONFIG should be. */
    uint32_t polls_per_ms;                     /* At most, on this CPU. */
    uint32_t (*translate)(const void *memory); /* Gives the address at which the NPU sees it. */
    const armsdk_npu_setting *settings;        /* Written after a reset, up to an offset of 0. */
    uint16_t irq;
    uint8_t access;
} armsdk_npu_target;

/* A memory that the NPU reaches. Lists of them end with a size of 0. */
typedef struct {
    uint32_t start, size;
    bool is_external, is_writable;
} armsdk_npu_memory;

#define ARMSDK_EXTERNAL_PORT 2u /* The bit of a selector. */

/* The memory that holds all of a range, or NULL. */
const armsdk_npu_memory *armsdk_npu_memory_of(const armsdk_npu_memory *memories, const void *start,
                                              uint32_t size);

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

#define ARMSDK_MOST_LENT 4

/* A job that the CPU does not wait for. Zero all but the job and what is lent to begin. */
typedef struct armsdk_npu_ticket {
    armsdk_npu_job job;
    /* The caller's buffers, which are the regions after the job's own. */
    armsdk_range lent[ARMSDK_MOST_LENT];
    uint8_t lent_selectors; /* Two bits for each. */
    uint8_t lent_outputs;   /* One bit for each. */
    bool is_cleaned, is_launched;
    volatile bool has_ended;
    volatile armsdk_status outcome;
    uint32_t launched_ms;
    struct armsdk_npu_ticket *volatile next; /* Of those on other NPUs. */
} armsdk_npu_ticket;

/* Starts the job once its NPU is free, with cache maintenance. ARMSDK_BUSY until it has ended. */
armsdk_status armsdk_npu_poll(armsdk_npu_ticket *ticket, bool waits);

/* A driver defines these. Init takes the CONFIG and ID that the model was compiled for. Each lets
 * a started job end before it uses that NPU, and leaves the outcome in its ticket. */
armsdk_status armsdk_npu_init(const armsdk_npu_target *target, uint32_t config, uint32_t id);
armsdk_status armsdk_npu_execute(const armsdk_npu_job *job);
void armsdk_npu_advance(armsdk_npu_ticket *ticket, bool waits);

#endif
