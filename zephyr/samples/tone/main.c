/* Plays tones to a model that names their pitch. */
#include <math.h>

#include <zephyr/kernel.h>

#include "tone.h"

#define TURN 6.2831853f

static int loudest(const float *strengths) {
    int best = 0;
    for (int pitch = 1; pitch < TONE_OUTPUT_0_COUNT; pitch++) {
        best = strengths[pitch] > strengths[best] ? pitch : best;
    }
    return best;
}

int main(void) {
    armsdk_status status = tone_init();
    for (int periods = 2; periods < TONE_OUTPUT_0_COUNT && status == ARMSDK_OK; periods += 2) {
        for (int i = 0; i < TONE_INPUT_0_COUNT; i++) {
            tone_input_0()[i] = sinf(1 + TURN * (float)(periods * i) / TONE_INPUT_0_COUNT);
        }
        status = tone_run();
        if (status == ARMSDK_OK) {
            printk("played %d periods, heard %d\n", periods, loudest(tone_output_0()));
        }
    }
    printk("%s\n", armsdk_status_text(status));
    printk("\004exit%c", status); /* Ends `armsdk run`. */
    return 0;
}
