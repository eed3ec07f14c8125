#include <string.h>

#include "add.h"
#include "check.h"
#include "fill.h"
#include "kws.h"

ARMSDK_IN_RAM("sram.frame") static int8_t near_frame[KWS_INPUT_0_BUFFER_SIZE + 32];
ARMSDK_IN_RAM("external.frame") static int8_t far_frame[KWS_INPUT_0_BUFFER_SIZE];
ARMSDK_IN_RAM("sram.scores") static int8_t scores[KWS_OUTPUT_0_BUFFER_SIZE];
static __attribute__((aligned(32))) int8_t in_dtcm[KWS_INPUT_0_BUFFER_SIZE];
static __attribute__((aligned(32))) float terms[3][8] = {{0.25f}, {0.5f}};

static armsdk_status start(void *frame, uint32_t size) {
    return kws_start_with(&(armsdk_range){frame, size}, &(armsdk_range){scores, sizeof scores});
}

int main(void) {
    int8_t *const frames[] = {near_frame, far_frame};
    int8_t wanted[4][KWS_OUTPUT_0_COUNT];
    CHECK(kws_init() == ARMSDK_OK && add_init() == ARMSDK_OK)
    for (uint32_t i = 0; i < 4; i++) {
        fill(kws_input_0(), KWS_INPUT_0_COUNT, i);
        CHECK(kws_run() == ARMSDK_OK)
        memcpy(wanted[i], kws_output_0(), sizeof *wanted);
    }
    CHECK(memcmp(wanted[0], wanted[1], sizeof *wanted) != 0)

    /* The camera fills one frame while the NPU reads the other. */
    fill(frames[0], KWS_INPUT_0_COUNT, 0);
    for (uint32_t i = 0; i < 4; i++) {
        CHECK(start(frames[i % 2], KWS_INPUT_0_BUFFER_SIZE) == ARMSDK_OK)
        fill(frames[(i + 1) % 2], KWS_INPUT_0_COUNT, i + 1);
        CHECK(kws_wait() == ARMSDK_OK && memcmp(wanted[i], scores, sizeof *wanted) == 0)
    }

    /* The frame stays as it was, and the output may be the model's own. */
    fill(near_frame, KWS_INPUT_0_COUNT, 3);
    CHECK(memcmp(near_frame, far_frame, KWS_INPUT_0_COUNT) == 0)
    CHECK(kws_start_with(&(armsdk_range){near_frame, sizeof near_frame}, NULL) == ARMSDK_OK)
    CHECK(kws_wait() == ARMSDK_OK && memcmp(wanted[3], kws_output_0(), sizeof *wanted) == 0)
    fill(kws_input_0(), KWS_INPUT_0_COUNT, 2);
    CHECK(start(NULL, 0) == ARMSDK_OK && kws_wait() == ARMSDK_OK)
    CHECK(memcmp(wanted[2], scores, sizeof *wanted) == 0)

    CHECK(start(near_frame + 16, KWS_INPUT_0_BUFFER_SIZE) == ARMSDK_ERROR_BUFFER)
    CHECK(start(near_frame, KWS_INPUT_0_BUFFER_SIZE - 1) == ARMSDK_ERROR_BUFFER)
    CHECK(start(in_dtcm, sizeof in_dtcm) == ARMSDK_ERROR_BUFFER) /* No copy hides this. */
    CHECK(start((int8_t *)kws_descriptor.arenas[0].start + 32, 4096) == ARMSDK_ERROR_BUFFER)
    const armsdk_range both = {near_frame, sizeof near_frame}, far = {far_frame, sizeof far_frame};
    CHECK(kws_start_with(NULL, &far) == ARMSDK_ERROR_BUFFER) /* An Ethos-U55 only reads there. */
    CHECK(kws_start_with(&both, &both) == ARMSDK_ERROR_BUFFER)
    CHECK(kws_poll() == ARMSDK_ERROR_NOT_STARTED && kws_run() == ARMSDK_OK)

    /* What only the CPU touches may be anywhere. */
    const armsdk_range floats[] = {{terms[0], 4}, {terms[1], 4}, {terms[2], 32}};
    CHECK(add_start_with(floats, floats + 2) == ARMSDK_OK && add_wait() == ARMSDK_OK)
    CHECK(terms[2][0] > 0.72f && terms[2][0] < 0.78f && terms[0][0] == 0.25f)
    return 0;
}
