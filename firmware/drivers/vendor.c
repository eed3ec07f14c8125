/* Runs jobs through Arm's ethos-u-core-driver, as vendor SDKs ship it. The application initializes
 * that driver and routes the NPU's interrupt to it. */
#include <stddef.h>

#include "armsdk/hooks.h"
#include "armsdk/vendor.h"

#define STILL_RUNNING 1

typedef struct {
    uint64_t addresses[ARMSDK_REGION_COUNT + ARMSDK_MOST_LENT];
    size_t sizes[ARMSDK_REGION_COUNT + ARMSDK_MOST_LENT];
} region_table;

/* The first ticket sets this, so that firmware without tickets links none of their code. */
static bool (*volatile collector)(bool waits);

/* That driver compares each payload with the NPU by itself. */
armsdk_status armsdk_npu_init(const armsdk_npu_target *target, uint32_t config, uint32_t id) {
    (void)target, (void)config, (void)id;
    return ARMSDK_OK;
}

/* Gives the number of regions to pass, if these are the last. */
static int enter(region_table *table, int first, const armsdk_range *ranges, int count) {
    for (int i = 0; i < count; i++) {
        table->addresses[first + i] = (uintptr_t)ranges[i].start;
        table->sizes[first + i] = ranges[i].size;
    }
    int regions = first + count;
    while (regions > ARMSDK_FAST_SCRATCH && table->sizes[regions - 1] == 0 &&
           (regions <= ARMSDK_REGION_COUNT || table->addresses[regions - 1] == 0)) {
        regions--;
    }
    return regions;
}

static int payload_size(const armsdk_npu_job *job) {
    return (int)(job->header_size + job->commands_size);
}

armsdk_status armsdk_npu_execute(const armsdk_npu_job *job) {
    region_table table;
    const int count = enter(&table, 0, job->regions, ARMSDK_REGION_COUNT);
    armsdk_status status = ARMSDK_ERROR_NPU_MISMATCH;
    armsdk_npu_lock(); /* With several NPUs, the driver would let two jobs in. */
    if (collector != NULL) {
        (void)collector(true);
    }
    struct ethosu_driver *driver = armsdk_reserve_driver(job->npu->config);
    if (driver != NULL) {
        armsdk_vendor_selectors = armsdk_selectors_of(job, 0);
        const int result = ethosu_invoke_v3(driver, job->payload, payload_size(job),
                                            table.addresses, table.sizes, count, NULL);
        armsdk_vendor_selectors = 0;
        ethosu_release_driver(driver);
        status = result == 0 ? ARMSDK_OK : ARMSDK_ERROR_NPU_FAULT;
    }
    armsdk_npu_unlock();
    return status;
}

static struct {
    armsdk_npu_ticket *ticket;
    struct ethosu_driver *driver;
    region_table table; /* The driver reads it again when the job ends. */
} launched;

static void end_ticket(armsdk_status outcome) {
    if (launched.driver != NULL) {
        ethosu_release_driver(launched.driver);
    }
    launched.ticket->outcome = outcome;
    launched.ticket->has_ended = true;
    launched.ticket = NULL;
}

/* Ends the launched ticket, if it can. Gives whether the driver is free. */
static bool collect(bool waits) {
    if (launched.ticket != NULL) {
        const int result = ethosu_wait(launched.driver, waits);
        if (result != STILL_RUNNING) {
            end_ticket(result == 0 ? ARMSDK_OK : ARMSDK_ERROR_NPU_FAULT);
        }
    }
    return launched.ticket == NULL;
}

static void launch(armsdk_npu_ticket *ticket) {
    const armsdk_npu_job *job = &ticket->job;
    region_table *table = &launched.table;
    (void)enter(table, 0, job->regions, ARMSDK_REGION_COUNT);
    const int count = enter(table, ARMSDK_REGION_COUNT, ticket->lent, ARMSDK_MOST_LENT);
    collector = collect;
    ticket->is_launched = true;
    launched.ticket = ticket;
    launched.driver = armsdk_reserve_driver(job->npu->config);
    if (launched.driver == NULL) {
        end_ticket(ARMSDK_ERROR_NPU_MISMATCH);
        return;
    }
    armsdk_vendor_selectors = armsdk_selectors_of(job, ticket->lent_selectors);
    if (ethosu_invoke_async(launched.driver, job->payload, payload_size(job), table->addresses,
                            table->sizes, count, NULL) != 0) {
        end_ticket(ARMSDK_ERROR_NPU_FAULT);
    }
    armsdk_vendor_selectors = 0;
}

void armsdk_npu_advance(armsdk_npu_ticket *ticket, bool waits) {
    armsdk_npu_lock();
    if (collect(waits) && !ticket->is_launched) {
        launch(ticket);
        (void)collect(waits);
    }
    armsdk_npu_unlock();
}
