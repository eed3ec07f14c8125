/* Keeps the CPU's data cache and the NPU in agreement, whichever driver starts the NPU. */
#include "armsdk/job.h"
#include "armsdk/hooks.h"

armsdk_status armsdk_npu_run(const armsdk_npu_job *job) {
    /* Not the inputs alone: any dirty line could be evicted onto what the NPU writes. */
    for (int i = ARMSDK_SCRATCH; i <= ARMSDK_FAST_SCRATCH; i++) {
        if (job->regions[i].size != 0) {
            armsdk_cache_clean(job->regions[i].start, job->regions[i].size);
        }
    }
    const armsdk_status status = armsdk_npu_execute(job);
    /* Not before the job: the CPU may fetch lines speculatively while it waits. */
    for (uint32_t i = 0; i < job->result_count; i++) {
        armsdk_cache_invalidate(job->results[i].start, job->results[i].size);
    }
    return status;
}
