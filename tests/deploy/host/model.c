#include "model.h"

#include <string.h>

#include "armsdk/board.h"
#include "armsdk/image.h"
#include "armsdk/npu.h"

model_behaviour behaviour;
int stateful;
int runs;

/* The first output overwrites the first input. The others stand alone, so that a sanitizer sees an
 * access beyond them. */
static uint8_t arena[900];
static uint8_t key[5];
static uint8_t tally[3];
static uint8_t state;
static uint64_t npu_cycles;
static const armsdk_npu_report report = {.status = 1, .qread = 64};

static armsdk_status reset(void) {
    state = 0;
    return ARMSDK_OK;
}

static armsdk_status init(void) {
    reset();
    return ARMSDK_OK;
}

static armsdk_status run(void) {
    static const armsdk_fault_info fault = {.exception = 3, .pc = 0x1234, .cfsr = 1u << 16};
    runs++;
    if (behaviour == FAULTS) {
        armsdk_on_fault(&fault);
    }
    while (behaviour == CPU_HANGS) {
        armsdk_uart_get(ARMSDK_FOREVER);
    }
    if (behaviour != WORKS) {
        return behaviour == NPU_HANGS ? ARMSDK_ERROR_NPU_TIMEOUT : ARMSDK_OK;
    }
    state = (uint8_t)(state + stateful);
    for (int i = sizeof arena - 1; i >= 0; i--) {
        arena[i] = (uint8_t)(3 * arena[i % 700] + key[i % 5] + state);
    }
    memset(tally, state, sizeof tally);
    npu_cycles += 0x100000001u;
    return ARMSDK_OK;
}

static const armsdk_tensor inputs[] = {{.data = arena, .size = 700}, {.data = key, .size = 5}};
static const armsdk_tensor outputs[] = {{.data = arena, .size = 900}, {.data = tally, .size = 3}};
static const armsdk_model model = {
    .init = init,
    .run = run,
    .reset = reset,
    .input_count = 2,
    .output_count = 2,
    .inputs = inputs,
    .outputs = outputs,
    .arenas = {{arena, sizeof arena}, {tally, sizeof tally}},
};

const armsdk_model *const armsdk_image_methods[] = {&model};
const uint32_t armsdk_image_method_count = 1;
const uint8_t armsdk_image_hash[32] = {0xAB, 0xC0, 0xDB};

const armsdk_npu_report *armsdk_npu_last_report(void) {
    return &report;
}

void armsdk_npu_set_timeout(uint32_t milliseconds) {
    (void)milliseconds;
}

uint64_t armsdk_npu_cycles(void) {
    return npu_cycles;
}

uint32_t armsdk_cpu_cycles(void) {
    return 1000u * (uint32_t)runs;
}
