/* Replaces every hook, and prints a letter for each call. */
#include "add.h"
#include "armsdk/board.h"
#include "armsdk/cortex_m.h"
#include "check.h"

static volatile bool semaphore;

bool armsdk_npu_wait(uint32_t timeout_ms) {
    while (!semaphore) {
    }
    semaphore = false;
    armsdk_print("W");
    return timeout_ms == 30000;
}

void armsdk_npu_signal(void) {
    armsdk_print("S");
    semaphore = true;
}

void armsdk_npu_lock(void) {
    armsdk_print("(");
}

void armsdk_npu_unlock(void) {
    armsdk_print(")");
}

void armsdk_cache_clean(const void *start, uint32_t size) {
    armsdk_print(((uintptr_t)start | size) % 32 ? "?" : "C");
    armsdk_cache_sweep(SCB_DCCSW);
}

void armsdk_cache_invalidate(void *start, uint32_t size) {
    armsdk_print(((uintptr_t)start | size) % 32 ? "?" : "I");
    armsdk_cache_sweep(SCB_DCCISW);
}

int main(void) {
    CHECK(add_init() == ARMSDK_OK)
    armsdk_print(" ");
    CHECK_SUM(add, 0.25f, 0.5f)
    return 0;
}
