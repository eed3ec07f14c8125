/* What the NPU driver asks of its system. Each has a weak bare-metal default: to replace one,
 * define it in the application. */
#ifndef ARMSDK_HOOKS_H
#define ARMSDK_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A binary semaphore; replace both or neither. The NPU's interrupt handler signals. Waiting returns
 * false after the timeout. The default sleeps with WFI. */
bool armsdk_npu_wait(uint32_t timeout_ms);
void armsdk_npu_signal(void);

/* A mutex, held around each use of the NPU. The default does nothing. */
void armsdk_npu_lock(void);
void armsdk_npu_unlock(void);

/* Data cache maintenance, always on whole 32-byte lines. The default uses the Cortex-M's own cache
 * controller while the cache is on. */
void armsdk_cache_clean(const void *start, uint32_t size);
void armsdk_cache_invalidate(void *start, uint32_t size);

/* The clock of the default armsdk_npu_wait; it may wrap. The default stands still, so that waiting
 * never times out. armsdk's board support replaces it with one that runs. */
uint32_t armsdk_time_ms(void);

/* Called by the default armsdk_npu_wait with interrupts masked. Sleeps until one is pending, or
 * until armsdk_time_ms should be read again. The default is one WFI. */
void armsdk_idle(void);

#ifdef __cplusplus
}
#endif

#endif
