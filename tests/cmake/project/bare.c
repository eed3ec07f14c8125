/* Firmware with nothing of armsdk but a model: its own vectors, start-up and linker script. */
#include "add.h"
#include "armsdk/hooks.h"
#include "armsdk/npu.h"
#include "check.h"

#define NVIC_ICER ((volatile uint32_t *)0xE000E180)

static uint32_t primask(void) {
    uint32_t mask;
    __asm__ volatile("mrs %0, primask" : "=r"(mask));
    return mask;
}

int application(void) {
    CHECK(add_init() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
    CHECK(primask() == 0)

    __asm__ volatile("cpsid i" ::: "memory");
    CHECK_SUM(add, 0.75f, 0.5f)
    CHECK(primask() == 1)
    __asm__ volatile("cpsie i" ::: "memory");
    CHECK_SUM(add, 0.5f, 0.5f)

    /* There is no timer here, and still a time limit. */
    NVIC_ICER[1] = 1u << 56 % 32;
    (void)armsdk_npu_wait(0); /* A signal left over would let it see the job's end in STATUS. */
    armsdk_npu_set_timeout(5);
    CHECK(add_run() == ARMSDK_ERROR_NPU_TIMEOUT)
    CHECK(add_init() == ARMSDK_OK)
    CHECK_SUM(add, 0.25f, 0.5f)
    return 0;
}
