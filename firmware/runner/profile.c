#include "profile.h"

#include <string.h>

#include "armsdk/ethos_u.h"
#include "armsdk/hooks.h"
#include "armsdk/job.h"
#include "extras.h"
#include "frame.h"

#define HISTORY_SHIFT 16

static uint32_t events[PROFILE_EVENTS];
static uint32_t streams_left; /* Of the inference that is being profiled. */
static volatile bool is_running;
static uint32_t npu, pmu;
static uint32_t earlier[PROFILE_COUNTERS];

armsdk_range runner_profile(const uint8_t *event_words) {
    const armsdk_range totals = {profile_totals, 4 * (1 + PROFILE_COUNTERS * profile_layer_count)};
    for (uint32_t i = 0; i < PROFILE_EVENTS; i++) {
        events[i] = frame_load_word(event_words + 4 * i);
    }
    memset(totals.start, 0, totals.size);
    streams_left = profile_stream_count;
    return totals;
}

bool profile_is_running(void) {
    return is_running;
}

static void read_counters(uint32_t *values) {
    values[0] = read_register(pmu + PMCCNTR);
    for (uint32_t i = 0; i < PROFILE_EVENTS; i++) {
        values[1 + i] = read_register(pmu + PMEVCNTR + 4 * i);
    }
}

void profile_arm(uint32_t base, uint32_t config) {
    if (is_running) {
        npu = base;
        pmu = base + pmu_offset(config);
        for (uint32_t i = 0; i < PROFILE_EVENTS; i++) {
            write_register(pmu + PMEVTYPER + 4 * i, events[i]);
        }
        write_register(pmu + PMCNTENSET, (1u << PROFILE_EVENTS) - 1);
        write_register(npu + NPU_CMD, 0xFFFFu << HISTORY_SHIFT);
        read_counters(earlier);
    }
}

/* Several marks at once mean that the later layers took less time than the interrupt did. Their
 * counts go to the first. */
uint32_t profile_sample(void) {
    uint32_t now[PROFILE_COUNTERS];
    read_counters(now);
    const uint32_t status = read_register(npu + NPU_STATUS);
    const uint32_t history = status >> HISTORY_SHIFT, seen = profile_totals[0];
    write_register(npu + NPU_CMD, history << HISTORY_SHIFT);
    if (history != 0 && seen < profile_mark_count) {
        uint32_t *totals = profile_totals + 1 + PROFILE_COUNTERS * profile_mark_layers[seen];
        for (uint32_t i = 0; i < PROFILE_COUNTERS; i++) {
            totals[i] += now[i] - earlier[i];
            earlier[i] = now[i];
        }
    }
    profile_totals[0] = seen + (uint32_t)__builtin_popcount(history);
    return status;
}

/* The linker puts this between the model and the driver, so that neither changes for profiling. */
armsdk_status __wrap_armsdk_npu_execute(const armsdk_npu_job *job);
armsdk_status __real_armsdk_npu_execute(const armsdk_npu_job *job);

armsdk_status __wrap_armsdk_npu_execute(const armsdk_npu_job *job) {
    if (streams_left == 0) {
        return __real_armsdk_npu_execute(job);
    }
    const profile_stream *stream = &profile_streams[profile_stream_count - streams_left--];
    armsdk_npu_job marked = *job;
    marked.payload = stream->payload;
    marked.commands_size = stream->commands_size;
    armsdk_cache_clean(stream->start, stream->size); /* Start-up may have copied it. */
    is_running = true;
#ifndef ARMSDK_VENDOR_DRIVER
    profile_arm(job->npu->base, job->npu->config);
#endif
    const armsdk_status status = __real_armsdk_npu_execute(&marked);
    is_running = false;
    if (status != ARMSDK_OK) {
        streams_left = 0;
    }
    return status;
}

#ifndef ARMSDK_VENDOR_DRIVER
void armsdk_npu_signal_at(uint32_t base) {
    (void)base;
    if (is_running) {
        (void)profile_sample();
    }
    armsdk_npu_signal();
}
#endif
