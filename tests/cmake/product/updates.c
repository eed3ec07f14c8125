#include <string.h>

#include "check.h"
#include "files.h" /* The test writes it: packed models, and what LiteRT gives for fill(..., 1). */
#include "fill.h"
#include "live.h"

ARMSDK_IN_RAM("external.slot") static uint8_t slot[sizeof anomalies + 4096];
static __attribute__((aligned(32))) uint8_t in_dtcm[sizeof adder];

static int gives(const uint8_t *wanted) {
    const armsdk_tensor *input = live_descriptor.inputs, *output = live_descriptor.outputs;
    fill(input->data, input->size, 1);
    return live_run() == ARMSDK_OK && memcmp(output->data, wanted, output->size) == 0;
}

int main(void) {
    CHECK(live_run() == ARMSDK_ERROR_NOT_INITIALIZED)
    CHECK(live_load(keywords, sizeof keywords) == ARMSDK_OK && gives(keywords_result))
    CHECK(live_descriptor.outputs->shape[1] == 12 && live_descriptor.outputs->scale == 1 / 256.0f)
    CHECK(strcmp(live_class_name(11), "l") == 0 && live_class_name(12) == NULL)

    memset(slot, 0xFF, sizeof slot);
    CHECK(live_load(slot, sizeof slot) == ARMSDK_ERROR_FILE_DAMAGED)
    memcpy(slot, anomalies, sizeof anomalies / 2);
    CHECK(live_load(slot, sizeof slot) == ARMSDK_ERROR_FILE_DAMAGED)
    CHECK(live_load(anomalies, sizeof anomalies - 1) == ARMSDK_ERROR_FILE_DAMAGED)
    CHECK(live_load(from_the_future, sizeof from_the_future) == ARMSDK_ERROR_FILE_VERSION)
    CHECK(live_load(for_u85, sizeof for_u85) == ARMSDK_ERROR_NPU_MISMATCH)
    CHECK(live_load(with_tanh, sizeof with_tanh) == ARMSDK_ERROR_MISSING_KERNEL)
    CHECK(live_load(too_large, sizeof too_large) == ARMSDK_ERROR_NO_ROOM)
    CHECK(live_load(slot + 4, sizeof adder) == ARMSDK_ERROR_BUFFER)
    memcpy(in_dtcm, adder, sizeof adder);
    CHECK(live_load(in_dtcm, sizeof in_dtcm) == ARMSDK_ERROR_BUFFER)
    CHECK(gives(keywords_result))

    /* Another network, of other shapes. */
    memcpy(slot, anomalies, sizeof anomalies);
    CHECK(live_start() == ARMSDK_OK && live_load(slot, sizeof slot) == ARMSDK_BUSY)
    CHECK(live_reset() == ARMSDK_BUSY && live_wait() == ARMSDK_OK)
    CHECK(live_load(slot, sizeof slot) == ARMSDK_OK && gives(anomalies_result))
    CHECK(live_descriptor.outputs->size == 640 && live_class_name(0) == NULL)

    CHECK(live_load(adder, sizeof adder) == ARMSDK_OK && live_descriptor.input_count == 2)
    *(float *)live_descriptor.inputs[0].data = *(float *)live_descriptor.inputs[1].data = 0.5f;
    CHECK(live_start() == ARMSDK_OK)
    while (live_poll() == ARMSDK_BUSY) {
    }
    CHECK(live_poll() == ARMSDK_OK && *(float *)live_descriptor.outputs->data > 0.97f)
    return 0;
}
