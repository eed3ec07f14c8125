/* The registers of the Ethos-U55, U65 and U85, as offsets. Not for applications. */
#ifndef ARMSDK_ETHOS_U_H
#define ARMSDK_ETHOS_U_H

#include <stdbool.h>

#include "armsdk/cortex_m.h"

enum {
    NPU_ID = 0x00,
    NPU_STATUS = 0x04,
    NPU_CMD = 0x08,
    NPU_RESET = 0x0C,
    NPU_QBASE = 0x10,
    NPU_QREAD = 0x18,
    NPU_QUEUE_SELECTOR = 0x1C, /* QCONFIG, a name that Arm's driver takes for a macro. */
    NPU_QSIZE = 0x20,
    NPU_PROT = 0x24,
    NPU_CONFIG = 0x28,
    NPU_REGION_SELECTORS = 0x3C, /* REGIONCFG. */
    NPU_BASEP = 0x80,
    HIGH_WORD = 4,

    /* From the start of the performance monitor. */
    PMCR = 0x00,
    PMCNTENSET = 0x04,
    PMCCNTR = 0x20,
    PMCCNTR_CFG = 0x28,
    PMEVCNTR = 0x180,
    PMEVTYPER = 0x200
};

#define STATUS_RUNNING (1u << 0)
#define STATUS_INTERRUPT (1u << 1)
#define STATUS_RESETTING (1u << 3)
#define STATUS_STREAM_ENDED (1u << 5)
#define STATUS_ERRORS 0x394u /* Bus, parser, weight decoder, ECC, branch. */

/* The gating bits stay clear: a gated NPU would lose its settings and its cycle count. */
#define CMD_STAY_ON 0u
#define CMD_START (1u << 0)
#define CMD_CLEAR_INTERRUPT (1u << 1)

#define PMU_CYCLE_COUNTER (1u << 31)

static inline bool is_u85(uint32_t config) {
    return config >> 28 == 2;
}

static inline uint32_t pmu_offset(uint32_t config) {
    return is_u85(config) ? 0x1180 : 0x180;
}

static inline bool is_at_work(uint32_t status) {
    return (status & (STATUS_RUNNING | STATUS_STREAM_ENDED | STATUS_ERRORS)) == STATUS_RUNNING;
}

/* Starts the cycle counter from zero. It counts from the NPU's active event to its idle one. */
static inline void start_cycle_counter(uint32_t pmu) {
    write_register(pmu + PMCR, 5u); /* Enable, and clear the cycles. */
    write_register(pmu + PMCCNTR_CFG, 35u | 32u << 16);
    write_register(pmu + PMCNTENSET, PMU_CYCLE_COUNTER);
}

/* The NPU must be idle, so that the two halves belong together. */
static inline uint64_t read_cycle_counter(uint32_t pmu) {
    const uint32_t low = read_register(pmu + PMCCNTR);
    return (uint64_t)(read_register(pmu + PMCCNTR + HIGH_WORD) & 0xFFFFu) << 32 | low;
}

#endif
