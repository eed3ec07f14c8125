/* A register-level driver for the Ethos-U55, U65 and U85. Each job names its own NPU. */
#include "armsdk/ethos_u.h"

#include <stddef.h>

#include "armsdk/hooks.h"
#include "armsdk/job.h"
#include "armsdk/npu.h"

#define CONFIG_MUST_MATCH 0xF00000FFu     /* Product, stream version, MACs. */
#define U85_CONFIG_MUST_MATCH 0xF00007FFu /* The numbers of ports as well. */
#define CONFIG_CUSTOM_DMA (1u << 27)

#define ACCESS_MASK 3u
#ifdef ARMSDK_NPU_NON_SECURE
#define FORCED_ACCESS ARMSDK_ACCESS_NON_SECURE
#else
#define FORCED_ACCESS 0u
#endif

#define RESET_POLLS 100000

static struct {
    armsdk_npu_report report;
    const armsdk_npu_target *volatile latest; /* The NPU of the latest job or good init. */
} driver;
static uint32_t timeout_ms = 30000;

static bool is_compatible(const armsdk_npu_target *npu, uint32_t config, uint32_t id) {
    const uint32_t fields = is_u85(npu->config) ? U85_CONFIG_MUST_MATCH : CONFIG_MUST_MATCH;
    const bool same_configuration = ((config ^ npu->config) & fields) == 0;
    const bool lacks_dma = (npu->config & ~config & CONFIG_CUSTOM_DMA) != 0;
    const bool same_major_version = id >> 28 == npu->id >> 28;
    const bool new_enough = id >> 20 >= npu->id >> 20;
    return same_configuration && !lacks_dma && same_major_version && new_enough;
}

static armsdk_status reset(const armsdk_npu_target *npu) {
    const uint32_t base = npu->base, access = npu->access | FORCED_ACCESS;
    write_register(base + NPU_RESET, access);
    int polls = RESET_POLLS;
    while ((read_register(base + NPU_STATUS) & STATUS_RESETTING) && polls > 0) {
        polls--;
    }
    if (polls == 0 || (read_register(base + NPU_PROT) & ACCESS_MASK) != access) {
        return ARMSDK_ERROR_NPU_RESET;
    }
    write_register(base + NPU_CMD, CMD_STAY_ON);
    for (const armsdk_npu_setting *setting = npu->settings; setting->offset; setting++) {
        write_register(base + setting->offset, setting->value);
    }
    start_cycle_counter(base + pmu_offset(npu->config));
    return ARMSDK_OK;
}

static void record_failure(uint32_t base) {
    driver.report.status = read_register(base + NPU_STATUS);
    driver.report.qread = read_register(base + NPU_QREAD);
}

armsdk_status armsdk_npu_init(const armsdk_npu_target *npu) {
    armsdk_status status = ARMSDK_ERROR_NPU_MISMATCH;
    const uint32_t base = npu->base;
    armsdk_npu_lock_at(base);
    const uint32_t config = driver.report.config = read_register(base + NPU_CONFIG);
    const uint32_t id = driver.report.id = read_register(base + NPU_ID);
    if (is_compatible(npu, config, id)) {
        driver.latest = npu;
        armsdk_polls_per_ms = npu->polls_per_ms;
        status = reset(npu);
        if (status == ARMSDK_OK) {
            enable_interrupt(npu->irq);
        } else {
            record_failure(base);
        }
    }
    armsdk_npu_unlock_at(base);
    return status;
}

static void start(const armsdk_npu_job *job) {
    const armsdk_npu_target *npu = job->npu;
    const uint32_t base = npu->base;
    driver.latest = npu;
    write_register(base + NPU_QBASE, npu->translate(job->payload + job->header_size));
    write_register(base + NPU_QSIZE, job->commands_size);
    write_register(base + NPU_QUEUE_SELECTOR, job->qconfig);
    for (uint32_t region = 0; region < ARMSDK_REGION_COUNT; region++) {
        write_register(base + NPU_BASEP + 8 * region, npu->translate(job->regions[region].start));
    }
    write_register(base + NPU_REGION_SELECTORS, job->regioncfg);
    barrier();
    write_register(base + NPU_CMD, CMD_START);
}

/* Where the caller holds interrupts back, they stay so, and counted polls stand in for a clock.
 * A signal may be left over from an earlier job, so only STATUS ends the wait. */
static armsdk_status finish(const armsdk_npu_target *npu) {
    const uint32_t base = npu->base, polling = interrupts_held_back();
    uint64_t polls = (uint64_t)timeout_ms * npu->polls_per_ms;
    uint32_t status;
    do {
        if (polling ? polls-- == 0 : !armsdk_npu_wait_at(base, timeout_ms)) {
            return ARMSDK_ERROR_NPU_TIMEOUT;
        }
        status = read_register(base + NPU_STATUS);
    } while (is_at_work(status));
    if (polling) {
        write_register(base + NPU_CMD, CMD_CLEAR_INTERRUPT);
    }
    const bool succeeded = (status & (STATUS_STREAM_ENDED | STATUS_ERRORS)) == STATUS_STREAM_ENDED;
    return succeeded ? ARMSDK_OK : ARMSDK_ERROR_NPU_FAULT;
}

armsdk_status armsdk_npu_execute(const armsdk_npu_job *job) {
    const armsdk_npu_target *npu = job->npu;
    armsdk_npu_lock_at(npu->base);
    start(job);
    const armsdk_status status = finish(npu);
    if (status != ARMSDK_OK) {
        record_failure(npu->base);
        (void)reset(npu); /* If this fails too, so does the next job. */
    }
    armsdk_npu_unlock_at(npu->base);
    return status;
}

void armsdk_npu_irq_handler_at(uint32_t base) {
    write_register(base + NPU_CMD, CMD_CLEAR_INTERRUPT);
    (void)read_register(base + NPU_STATUS); /* The line is down before the handler returns. */
    armsdk_npu_acknowledge(base);
    armsdk_npu_signal_at(base);
}

void armsdk_npu_irq_handler(void) {
    armsdk_npu_irq_handler_at(driver.latest->base);
}

const armsdk_npu_report *armsdk_npu_last_report(void) {
    return &driver.report;
}

void armsdk_npu_set_timeout(uint32_t milliseconds) {
    timeout_ms = milliseconds;
}

uint64_t armsdk_npu_cycles(void) {
    const armsdk_npu_target *npu = driver.latest;
    if (npu == NULL) {
        return 0;
    }
    armsdk_npu_lock_at(npu->base);
    const uint64_t cycles = read_cycle_counter(npu->base + pmu_offset(npu->config));
    armsdk_npu_unlock_at(npu->base);
    return cycles;
}
