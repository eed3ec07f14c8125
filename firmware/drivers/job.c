/* Keeps the CPU's data cache and the NPU in agreement, whichever driver starts the NPU. */
#include "armsdk/job.h"
#include "armsdk/hooks.h"

/* Not the inputs alone: any dirty line could be evicted onto what the NPU writes. */
ARMSDK_INLINE void clean_scratch(const armsdk_npu_job *job) {
    for (int i = ARMSDK_SCRATCH; i <= ARMSDK_FAST_SCRATCH; i++) {
        if (job->regions[i].size != 0) {
            armsdk_cache_clean(job->regions[i].start, job->regions[i].size);
        }
    }
}

/* Not before the job: the CPU may fetch lines speculatively while it waits. */
ARMSDK_INLINE void invalidate_results(const armsdk_npu_job *job) {
    for (uint32_t i = 0; i < job->result_count; i++) {
        armsdk_cache_invalidate(job->results[i].start, job->results[i].size);
    }
}

armsdk_status armsdk_npu_run(const armsdk_npu_job *job) {
    clean_scratch(job);
    const armsdk_status status = armsdk_npu_execute(job);
    invalidate_results(job);
    return status;
}

armsdk_status armsdk_npu_poll(armsdk_npu_ticket *ticket, bool waits) {
    const armsdk_range *lent = ticket->lent;
    if (!ticket->is_cleaned) {
        ticket->is_cleaned = true;
        clean_scratch(&ticket->job);
        for (int i = 0; i < ARMSDK_MOST_LENT; i++) {
            if (lent[i].size != 0) {
                armsdk_cache_clean(lent[i].start, lent[i].size);
            }
        }
    }
    if (!ticket->has_ended) {
        armsdk_npu_advance(ticket, waits);
    }
    if (!ticket->has_ended) {
        return ARMSDK_BUSY;
    }
    invalidate_results(&ticket->job);
    for (int i = 0; i < ARMSDK_MOST_LENT; i++) {
        if (ticket->lent_outputs >> i & 1) {
            armsdk_cache_invalidate(lent[i].start, lent[i].size);
        }
    }
    return ticket->outcome;
}
