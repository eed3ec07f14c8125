/* The default hooks for waiting and locking, for firmware without an RTOS. */
#include "armsdk/hooks.h"
#include "armsdk/cortex_m.h"

static volatile bool signalled;

__attribute__((weak)) void armsdk_npu_signal(void) {
    signalled = true;
}

__attribute__((weak)) bool armsdk_npu_wait(uint32_t timeout_ms) {
    const uint32_t start = armsdk_time_ms();
    /* Masked, so that the interrupt cannot slip in between the test and the sleep. */
    mask_interrupts();
    while (!signalled && armsdk_time_ms() - start <= timeout_ms) {
        armsdk_idle();
        unmask_interrupts();
        mask_interrupts();
    }
    const bool taken = signalled;
    signalled = false;
    unmask_interrupts();
    return taken;
}

__attribute__((weak)) void armsdk_npu_lock(void) {}

__attribute__((weak)) void armsdk_npu_unlock(void) {}

__attribute__((weak)) uint32_t armsdk_time_ms(void) {
    return 0;
}

__attribute__((weak)) void armsdk_idle(void) {
    wait_for_interrupt();
}
