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
    /* The first ticket sets these, so that firmware without tickets links none of their code. */
    void (*volatile settle)(uint32_t base);
    uint32_t (*volatile interrupting_npu)(void);
} driver;
static uint32_t timeout_ms = 30000;

static bool is_compatible(uint32_t config, uint32_t id, uint32_t for_config, uint32_t for_id) {
    const uint32_t fields = is_u85(for_config) ? U85_CONFIG_MUST_MATCH : CONFIG_MUST_MATCH;
    const bool same_configuration = ((config ^ for_config) & fields) == 0;
    const bool lacks_dma = (for_config & ~config & CONFIG_CUSTOM_DMA) != 0;
    const bool same_major_version = id >> 28 == for_id >> 28;
    const bool new_enough = id >> 20 >= for_id >> 20;
    return same_configuration && !lacks_dma && same_major_version && new_enough;
}

static void take_npu(uint32_t base) {
    armsdk_npu_lock_at(base);
    if (driver.settle != NULL) {
        driver.settle(base);
    }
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

armsdk_status armsdk_npu_init(const armsdk_npu_target *npu, uint32_t for_config, uint32_t for_id) {
    armsdk_status status = ARMSDK_ERROR_NPU_MISMATCH;
    const uint32_t base = npu->base;
    take_npu(base);
    const uint32_t config = driver.report.config = read_register(base + NPU_CONFIG);
    const uint32_t id = driver.report.id = read_register(base + NPU_ID);
    if (is_compatible(config, id, for_config, for_id)) {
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

ARMSDK_INLINE void start(const armsdk_npu_job *job, uint32_t lent_selectors) {
    const armsdk_npu_target *npu = job->npu;
    const uint32_t base = npu->base;
    driver.latest = npu;
    write_register(base + NPU_QBASE, npu->translate(job->payload + job->header_size));
    write_register(base + NPU_QSIZE, job->commands_size);
    write_register(base + NPU_QUEUE_SELECTOR, job->qconfig);
    for (uint32_t region = 0; region < ARMSDK_REGION_COUNT; region++) {
        write_register(base + NPU_BASEP + 8 * region, npu->translate(job->regions[region].start));
    }
    write_register(base + NPU_REGION_SELECTORS, job->regioncfg | lent_selectors << 8);
    barrier();
    write_register(base + NPU_CMD, CMD_START);
}

ARMSDK_INLINE armsdk_status outcome_of(uint32_t status) {
    const bool succeeded = (status & (STATUS_STREAM_ENDED | STATUS_ERRORS)) == STATUS_STREAM_ENDED;
    return succeeded ? ARMSDK_OK : ARMSDK_ERROR_NPU_FAULT;
}

/* Where the caller holds interrupts back, they stay so, and counted polls stand in for a clock.
 * A signal may be left over from an earlier job, so only STATUS ends the wait. */
ARMSDK_INLINE armsdk_status finish(const armsdk_npu_target *npu) {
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
    return outcome_of(status);
}

ARMSDK_INLINE void recover(const armsdk_npu_target *npu, armsdk_status status) {
    if (status != ARMSDK_OK) {
        record_failure(npu->base);
        (void)reset(npu); /* If this fails too, so does the next job. */
    }
}

armsdk_status armsdk_npu_execute(const armsdk_npu_job *job) {
    const armsdk_npu_target *npu = job->npu;
    take_npu(npu->base);
    start(job, 0);
    const armsdk_status status = finish(npu);
    recover(npu, status);
    armsdk_npu_unlock_at(npu->base);
    return status;
}

/* At most one for each NPU. Those of two NPUs share no lock, so interrupts are masked around it. */
static armsdk_npu_ticket *volatile launched;

static armsdk_npu_ticket *volatile *link_to(uint32_t base) {
    armsdk_npu_ticket *volatile *link = &launched;
    while (*link != NULL && (*link)->job.npu->base != base) {
        link = &(*link)->next;
    }
    return link;
}

static uint32_t interrupting_npu(void) {
    for (const armsdk_npu_ticket *ticket = launched; ticket != NULL; ticket = ticket->next) {
        if (16u + ticket->job.npu->irq == active_exception()) {
            return ticket->job.npu->base;
        }
    }
    return driver.latest->base;
}

/* Ends the ticket that is on this NPU, if it can. Gives whether the NPU is free. */
static bool collect(uint32_t base, bool waits) {
    uint32_t mask = mask_interrupts();
    armsdk_npu_ticket *const ticket = *link_to(base);
    restore_interrupts(mask);
    if (ticket == NULL) {
        return true;
    }
    const uint32_t status = read_register(base + NPU_STATUS);
    if (!is_at_work(status)) {
        write_register(base + NPU_CMD, CMD_CLEAR_INTERRUPT);
        ticket->outcome = outcome_of(status);
    } else if (waits) {
        ticket->outcome = finish(ticket->job.npu);
    } else if (armsdk_time_ms() - ticket->launched_ms > timeout_ms) {
        ticket->outcome = ARMSDK_ERROR_NPU_TIMEOUT;
    } else {
        return false;
    }
    recover(ticket->job.npu, ticket->outcome);
    mask = mask_interrupts();
    *link_to(base) = ticket->next;
    restore_interrupts(mask);
    ticket->has_ended = true;
    return true;
}

static void settle(uint32_t base) {
    (void)collect(base, true);
}

static void launch(armsdk_npu_ticket *ticket) {
    const armsdk_npu_target *npu = ticket->job.npu;
    driver.settle = settle;
    driver.interrupting_npu = interrupting_npu;
    for (uint32_t i = 0; i < ARMSDK_MOST_LENT; i++) {
        const uint32_t pointer = npu->base + NPU_BASEP + 8 * (ARMSDK_REGION_COUNT + i);
        if (ticket->lent[i].start != NULL) {
            write_register(pointer, npu->translate(ticket->lent[i].start));
            write_register(pointer + HIGH_WORD, 0);
        }
    }
    ticket->is_launched = true;
    ticket->launched_ms = armsdk_time_ms();
    const uint32_t mask = mask_interrupts();
    ticket->next = launched;
    launched = ticket;
    restore_interrupts(mask);
    start(&ticket->job, ticket->lent_selectors);
}

void armsdk_npu_advance(armsdk_npu_ticket *ticket, bool waits) {
    const uint32_t base = ticket->job.npu->base;
    armsdk_npu_lock_at(base);
    if (collect(base, waits) && !ticket->is_launched) {
        launch(ticket);
        if (waits) {
            settle(base);
        }
    }
    armsdk_npu_unlock_at(base);
}

void armsdk_npu_irq_handler_at(uint32_t base) {
    write_register(base + NPU_CMD, CMD_CLEAR_INTERRUPT);
    (void)read_register(base + NPU_STATUS); /* The line is down before the handler returns. */
    armsdk_npu_acknowledge(base);
    armsdk_npu_signal_at(base);
}

void armsdk_npu_irq_handler(void) {
    armsdk_npu_irq_handler_at(driver.interrupting_npu ? driver.interrupting_npu()
                                                      : driver.latest->base);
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
