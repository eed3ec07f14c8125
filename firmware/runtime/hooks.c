/* The default hooks for waiting, locking and addresses, for firmware without an RTOS. */
#include "armsdk/hooks.h"
#include "armsdk/cortex_m.h"
#include "armsdk/job.h"

uint32_t armsdk_polls_per_ms;

static volatile bool signalled;
static bool time_is_counted;

ARMSDK_WEAK void armsdk_npu_signal(void) {
    signalled = true;
}

ARMSDK_WEAK bool armsdk_npu_wait(uint32_t timeout_ms) {
    const uint32_t start = armsdk_time_ms();
    for (;;) {
        /* Masked, so that the interrupt cannot slip in between the test and the sleep. */
        const uint32_t mask = mask_interrupts();
        const bool taken = signalled;
        const bool is_over = taken || armsdk_time_ms() - start > timeout_ms;
        if (taken) {
            signalled = false;
        } else if (!is_over) {
            armsdk_idle();
        }
        restore_interrupts(mask);
        if (is_over) {
            return taken;
        }
    }
}

ARMSDK_WEAK void armsdk_npu_lock(void) {}

ARMSDK_WEAK void armsdk_npu_unlock(void) {}

ARMSDK_WEAK bool armsdk_npu_wait_at(uint32_t base, uint32_t timeout_ms) {
    (void)base;
    return armsdk_npu_wait(timeout_ms);
}

ARMSDK_WEAK void armsdk_npu_signal_at(uint32_t base) {
    (void)base;
    armsdk_npu_signal();
}

ARMSDK_WEAK void armsdk_npu_lock_at(uint32_t base) {
    (void)base;
    armsdk_npu_lock();
}

ARMSDK_WEAK void armsdk_npu_unlock_at(uint32_t base) {
    (void)base;
    armsdk_npu_unlock();
}

ARMSDK_WEAK void armsdk_npu_acknowledge(uint32_t base) {
    (void)base;
}

ARMSDK_WEAK uint32_t armsdk_npu_address(const void *memory) {
    return address_of(memory);
}

ARMSDK_WEAK uint32_t armsdk_time_ms(void) {
    static uint32_t polls, now_ms;
    time_is_counted = true;
    if (++polls >= armsdk_polls_per_ms) {
        polls = 0;
        now_ms++;
    }
    return now_ms;
}

ARMSDK_WEAK void armsdk_idle(void) {
    if (!time_is_counted) {
        wait_for_interrupt();
    }
}
