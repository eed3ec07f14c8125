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
 * false after the timeout. The default calls armsdk_idle until then. */
bool armsdk_npu_wait(uint32_t timeout_ms);
void armsdk_npu_signal(void);

/* A mutex, held around each use of the NPU. The default does nothing. */
void armsdk_npu_lock(void);
void armsdk_npu_unlock(void);

/* The same four, told the address of the NPU's registers. The defaults call those above, so that
 * NPUs take turns. To let them work at once, give each its own semaphore and mutex here, and have
 * its interrupt call armsdk_npu_irq_handler_at. */
bool armsdk_npu_wait_at(uint32_t base, uint32_t timeout_ms);
void armsdk_npu_signal_at(uint32_t base);
void armsdk_npu_lock_at(uint32_t base);
void armsdk_npu_unlock_at(uint32_t base);

/* Called in the handler once the NPU has dropped its interrupt, for a chip that latches it
 * elsewhere too, as the RA8P1 does in its ICU. The default does nothing. */
void armsdk_npu_acknowledge(uint32_t base);

/* The address at which the NPU sees some memory. The default gives the CPU's own. The board file's
 * npu_start keys then apply to the result. */
uint32_t armsdk_npu_address(const void *memory);

/* Data cache maintenance, always on whole 32-byte lines. The default uses the Cortex-M's own cache
 * controller while the cache is on. */
void armsdk_cache_clean(const void *start, uint32_t size);
void armsdk_cache_invalidate(void *start, uint32_t size);

/* The clock of the default armsdk_npu_wait; it may wrap. The default has no timer, and counts how
 * often it is read: it runs slow, never fast. armsdk's board support replaces it. */
uint32_t armsdk_time_ms(void);

/* Called by the default armsdk_npu_wait with interrupts masked. Sleeps until one is pending, or
 * until armsdk_time_ms should be read again. The default is one WFI, but with the default clock,
 * which sleep would stop, it does nothing. */
void armsdk_idle(void);

#ifdef __cplusplus
}
#endif

#endif
