/* A register-level driver for the Ethos-U55, U65 and U85. */
#include <stddef.h>

#include "armsdk/cortex_m.h"
#include "armsdk/hooks.h"
#include "armsdk/job.h"
#include "armsdk/npu.h"

enum {
    ID = 0x00,
    STATUS = 0x04,
    CMD = 0x08,
    RESET = 0x0C,
    QBASE = 0x10,
    QREAD = 0x18,
    QCONFIG = 0x1C,
    QSIZE = 0x20,
    PROT = 0x24,
    CONFIG = 0x28,
    U85_POWER_CTRL = 0x38,
    REGIONCFG = 0x3C,
    SELECTOR_SETTINGS = 0x40, /* AXI_LIMIT0-3, or MEM_ATTR0-3 on the U85. */
    U85_AXI_SRAM = 0x50,
    U85_AXI_EXT = 0x54,
    BASEP = 0x80,
    HIGH_WORD = 4,

    PMU = 0x180,
    U85_PMU = 0x1180,
    PMCR = 0x00,
    PMCNTENSET = 0x04,
    PMCCNTR = 0x20,
    PMCCNTR_CFG = 0x28
};

enum { PRODUCT_U55, PRODUCT_U65, PRODUCT_U85 };

#define STATUS_RUNNING (1u << 0)
#define STATUS_RESETTING (1u << 3)
#define STATUS_STREAM_ENDED (1u << 5)
#define STATUS_ERRORS 0x194u     /* Bus, parser, weight decoder, ECC. */
#define U85_STATUS_ERRORS 0x314u /* Bus, parser, ECC, branch. */

/* The gating bits stay clear: a gated NPU would lose its settings and its cycle count. */
#define CMD_STAY_ON 0u
#define CMD_START (1u << 0)
#define CMD_CLEAR_INTERRUPT (1u << 1)

#define CONFIG_MUST_MATCH 0xF00000FFu     /* Product, stream version, MACs. */
#define U85_CONFIG_MUST_MATCH 0xF00007FFu /* The numbers of ports as well. */
#define CONFIG_CUSTOM_DMA (1u << 27)

#define ACCESS_MASK 3u
#ifdef ARMSDK_NPU_NON_SECURE
#define ACCESS 3u /* Privileged, non-secure. */
#else
#define ACCESS 1u /* Privileged, secure. */
#endif

#define PMU_ENABLE_AND_CLEAR_CYCLES 5u
#define PMU_CYCLE_COUNTER (1u << 31)
#define PMU_FROM_ACTIVE_TO_IDLE (35u | 32u << 16)

#define RESET_POLLS 100000

static const armsdk_npu_target *npu; /* Null until an init has found the NPU that it expects. */
static armsdk_npu_report report;
static uint32_t timeout_ms = 30000;
static volatile uint32_t latest_status;

static uint32_t get(uint32_t offset) {
    return read_register(npu->base + offset);
}

static void set(uint32_t offset, uint32_t value) {
    write_register(npu->base + offset, value);
}

static uint32_t product(const armsdk_npu_target *target) {
    return target->config >> 28;
}

static uint32_t pmu(void) {
    return product(npu) == PRODUCT_U85 ? U85_PMU : PMU;
}

static bool is_compatible(const armsdk_npu_target *target, uint32_t config, uint32_t id) {
    const uint32_t fields =
        product(target) == PRODUCT_U85 ? U85_CONFIG_MUST_MATCH : CONFIG_MUST_MATCH;
    const bool same_configuration = ((config ^ target->config) & fields) == 0;
    const bool lacks_dma = (target->config & ~config & CONFIG_CUSTOM_DMA) != 0;
    const bool same_major_version = id >> 28 == target->id >> 28;
    const bool new_enough = id >> 20 >= target->id >> 20;
    return same_configuration && !lacks_dma && same_major_version && new_enough;
}

/* Selectors 0 and 1 use the SRAM port, 2 and 3 the external one. The limits are Arm's defaults. */
static void configure_ports(void) {
    if (product(npu) == PRODUCT_U85) {
        for (uint32_t selector = 0; selector < 4; selector++) {
            set(SELECTOR_SETTINGS + 4 * selector, selector < 2 ? 0 : 4);
        }
        set(U85_AXI_SRAM, 0x00020F0B);
        set(U85_AXI_EXT, 0x00021F3F);
        set(U85_POWER_CTRL, 0);
    } else {
        const uint32_t limit = product(npu) == PRODUCT_U55 ? 0x0F1F0000 : 0x1F3F0000;
        for (uint32_t selector = 0; selector < 4; selector++) {
            set(SELECTOR_SETTINGS + 4 * selector, limit);
        }
    }
    if (product(npu) != PRODUCT_U55) {
        set(QBASE + HIGH_WORD, 0);
        for (uint32_t region = 0; region < ARMSDK_REGION_COUNT; region++) {
            set(BASEP + 8 * region + HIGH_WORD, 0);
        }
    }
}

static armsdk_status reset(void) {
    set(RESET, ACCESS);
    int polls = RESET_POLLS;
    while ((get(STATUS) & STATUS_RESETTING) && polls > 0) {
        polls--;
    }
    if (polls == 0 || (get(PROT) & ACCESS_MASK) != ACCESS) {
        return ARMSDK_ERROR_NPU_RESET;
    }
    set(CMD, CMD_STAY_ON);
    configure_ports();
    set(pmu() + PMCR, PMU_ENABLE_AND_CLEAR_CYCLES);
    set(pmu() + PMCCNTR_CFG, PMU_FROM_ACTIVE_TO_IDLE);
    set(pmu() + PMCNTENSET, PMU_CYCLE_COUNTER);
    return ARMSDK_OK;
}

static void record_failure(void) {
    report.status = get(STATUS);
    report.qread = get(QREAD);
}

armsdk_status armsdk_npu_init(const armsdk_npu_target *target) {
    armsdk_status status = ARMSDK_ERROR_NPU_MISMATCH;
    armsdk_npu_lock();
    report.config = read_register(target->base + CONFIG);
    report.id = read_register(target->base + ID);
    if (is_compatible(target, report.config, report.id)) {
        npu = target;
        status = reset();
        if (status == ARMSDK_OK) {
            enable_interrupt(npu->irq);
        } else {
            record_failure();
        }
    }
    armsdk_npu_unlock();
    return status;
}

static void start(const armsdk_npu_job *job) {
    set(QBASE, address_of(job->payload + job->header_size));
    set(QSIZE, job->commands_size);
    set(QCONFIG, job->qconfig);
    for (uint32_t region = 0; region < ARMSDK_REGION_COUNT; region++) {
        set(BASEP + 8 * region, address_of(job->regions[region].start));
    }
    set(REGIONCFG, job->regioncfg);
    latest_status = STATUS_RUNNING;
    barrier();
    set(CMD, CMD_START);
}

static armsdk_status finish(void) {
    const uint32_t errors = product(npu) == PRODUCT_U85 ? U85_STATUS_ERRORS : STATUS_ERRORS;
    /* A signal may be left over from a job that timed out, so only STATUS ends the wait. */
    do {
        if (!armsdk_npu_wait(timeout_ms)) {
            return ARMSDK_ERROR_NPU_TIMEOUT;
        }
    } while ((latest_status & (STATUS_RUNNING | STATUS_STREAM_ENDED | errors)) == STATUS_RUNNING);
    const bool succeeded = (latest_status & (STATUS_STREAM_ENDED | errors)) == STATUS_STREAM_ENDED;
    return succeeded ? ARMSDK_OK : ARMSDK_ERROR_NPU_FAULT;
}

armsdk_status armsdk_npu_execute(const armsdk_npu_job *job) {
    armsdk_npu_lock();
    start(job);
    const armsdk_status status = finish();
    if (status != ARMSDK_OK) {
        record_failure();
        (void)reset(); /* If this fails too, so does the next job. */
    }
    armsdk_npu_unlock();
    return status;
}

void armsdk_npu_irq_handler(void) {
    set(CMD, CMD_CLEAR_INTERRUPT);
    latest_status = get(STATUS);
    armsdk_npu_signal();
}

const armsdk_npu_report *armsdk_npu_last_report(void) {
    return &report;
}

void armsdk_npu_set_timeout(uint32_t milliseconds) {
    timeout_ms = milliseconds;
}

uint64_t armsdk_npu_cycles(void) {
    if (npu == NULL) {
        return 0;
    }
    /* Under the lock the NPU is idle, so the two halves belong together. */
    armsdk_npu_lock();
    const uint32_t low = get(pmu() + PMCCNTR);
    const uint32_t high = get(pmu() + PMCCNTR + HIGH_WORD) & 0xFFFFu;
    armsdk_npu_unlock();
    return (uint64_t)high << 32 | low;
}
