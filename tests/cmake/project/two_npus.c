/* A model on each of two NPUs. They take turns, or with AT_ONCE one runs while the other waits. */
#include "add.h"
#include "armsdk/hooks.h"
#include "armsdk/npu.h"
#include "check.h"
#include "elsewhere.h"

#define FIRST 0x58102000u
#define SECOND 0x58104000u

static int acknowledged[2];

void armsdk_npu_acknowledge(uint32_t base) {
    acknowledged[base == SECOND]++;
}

/* Both NPUs see DDR elsewhere. The second does so for SRAM too, which its board file says. */
uint32_t armsdk_npu_address(const void *memory) {
    const uint32_t address = (uint32_t)(uintptr_t)memory;
    return address >> 28 == 7 ? address + 0x20000000u : address;
}

static int run_second(void) {
    CHECK_SUM(elsewhere, 0.75f, 0.5f)
    return 0;
}

#ifdef AT_ONCE
static volatile bool semaphores[2];

void first_npu_handler(void) {
    armsdk_npu_irq_handler_at(FIRST);
}

void second_npu_handler(void) {
    armsdk_npu_irq_handler_at(SECOND);
}

void armsdk_npu_signal_at(uint32_t base) {
    semaphores[base == SECOND] = true;
}

bool armsdk_npu_wait_at(uint32_t base, uint32_t timeout_ms) {
    const bool other_task_failed = base == FIRST && run_second() != 0;
    while (!semaphores[base == SECOND]) {
    }
    semaphores[base == SECOND] = false;
    return timeout_ms && !other_task_failed;
}
#endif

int application(void) {
    CHECK(add_init() == ARMSDK_OK && elsewhere_init() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
#ifndef AT_ONCE
    CHECK(acknowledged[0] == 1 && acknowledged[1] == 0 && run_second() == 0)
#endif
    CHECK(acknowledged[0] == 1 && acknowledged[1] == 1)
#ifndef AT_ONCE
    /* One handler serves both, also while both are at work. */
    *add_input_0() = *add_input_1() = *elsewhere_input_0() = *elsewhere_input_1() = 0.25f;
    CHECK(add_start() == ARMSDK_OK && elsewhere_start() == ARMSDK_OK)
    CHECK(elsewhere_wait() == ARMSDK_OK && add_wait() == ARMSDK_OK)
    CHECK(*add_output_0() == *elsewhere_output_0() && *add_output_0() > 0.47f)
#endif
    return 0;
}
