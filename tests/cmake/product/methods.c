#include <string.h>

#include "check.h"
#include "two.h"

static void fill(float *values, int count, float first) {
    for (int i = 0; i < count; i++) {
        values[i] = first + (float)(i % 5) / 4;
    }
}

static bool matches(const float *wanted) {
    fill(two_match_input_0(), TWO_MATCH_INPUT_0_COUNT, -0.5f);
    return two_match_run() == ARMSDK_OK &&
           memcmp(wanted, two_match_output_0(), TWO_MATCH_OUTPUT_0_COUNT * sizeof *wanted) == 0;
}

int main(void) {
    float fresh[TWO_MATCH_OUTPUT_0_COUNT], enrolled[TWO_MATCH_OUTPUT_0_COUNT];
    CHECK(two_init() == ARMSDK_OK)
    fill(two_match_input_0(), TWO_MATCH_INPUT_0_COUNT, -0.5f);
    CHECK(two_match_run() == ARMSDK_OK)
    memcpy(fresh, two_match_output_0(), sizeof fresh);

    fill(two_enroll_input_0(), TWO_ENROLL_INPUT_0_COUNT, -1.5f);
    CHECK(two_enroll_run() == ARMSDK_OK && !matches(fresh))
    memcpy(enrolled, two_match_output_0(), sizeof enrolled);
    CHECK(two_reset() == ARMSDK_OK && matches(fresh))

    /* The methods have one arena, so a started one keeps the other out. */
    fill(two_enroll_input_0(), TWO_ENROLL_INPUT_0_COUNT, -1.5f);
    CHECK(two_enroll_start() == ARMSDK_OK)
    CHECK(two_match_start() == ARMSDK_BUSY && two_match_run() == ARMSDK_BUSY)
    CHECK(two_reset() == ARMSDK_BUSY)
    CHECK(two_enroll_wait() == ARMSDK_OK && matches(enrolled))
    return 0;
}
