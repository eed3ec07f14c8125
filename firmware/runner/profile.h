/* Counts by layer. The image holds a second copy of each command stream, which raises the NPU's
 * interrupt at a mark wherever the layer changes. Mark n sets bit n % 16 of the history in STATUS.
 */
#ifndef ARMSDK_PROFILE_H
#define ARMSDK_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

#define PROFILE_EVENTS 4u
#define PROFILE_COUNTERS (1u + PROFILE_EVENTS) /* Cycles come first. */

typedef struct {
    const uint8_t *start; /* Whole cache lines. */
    uint32_t size;
    const uint8_t *payload;
    uint32_t commands_size;
} profile_stream;

/* Generated. The streams and the marks are in the order in which they run. */
extern const profile_stream profile_streams[];
extern const uint16_t profile_mark_layers[]; /* The layer that ran up to each mark. */
extern const uint32_t profile_stream_count, profile_mark_count, profile_layer_count;
extern uint32_t profile_totals[]; /* The number of marks seen, then the counters of each layer. */

/* Whether the job at hand is a marked one. */
bool profile_is_running(void);

/* For just before a job starts. It does nothing unless that job is marked. */
void profile_arm(uint32_t base, uint32_t config);

/* For the handler, once it has cleared the interrupt. Returns STATUS. */
uint32_t profile_sample(void);

#endif
