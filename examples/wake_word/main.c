/* Listens for three seconds, and says which words it hears. */
#include <math.h>
#include <stdio.h>

#include "words.h"

/* In place of a microphone: noise, with a rising whistle after 1 s and a falling one after 2 s. */
static int16_t next_sample(void) {
    static uint32_t count, noise = 1;
    static float phase;
    const uint32_t second = count / WORDS_SAMPLE_RATE;
    const float progress = (float)(count++ % WORDS_SAMPLE_RATE) / (WORDS_SAMPLE_RATE / 4);
    const float pitch = 600 + 1200 * (second == 1 ? progress : 1 - progress);
    phase = fmodf(phase + 6.2831853f * pitch / WORDS_SAMPLE_RATE, 6.2831853f);
    noise = noise * 1664525 + 1013904223;
    return (int16_t)((second > 0 && progress < 1) * 8000 * sinf(phase) +
                     (int16_t)(noise >> 16) / 64);
}

int main(void) {
    uint32_t last = 0, heard = 0;
    armsdk_status status = words_init();
    for (uint32_t ms = 100; ms <= 3000 && status == ARMSDK_OK; ms += 100) {
        for (int i = 0; i < WORDS_INPUT_0_COUNT; i++) {
            words_input_0()[i] = next_sample();
        }
        status = words_run();
        armsdk_class best;
        words_top_k(&best, 1);
        if (ms > 500 && best.label != last && best.label != 0) { /* The window is full by then. */
            printf("%4lu ms: %s\n", (unsigned long)ms, words_class_names[best.label]);
            heard |= 1u << best.label;
        }
        last = best.label;
    }
    return status != ARMSDK_OK || heard != 6;
}
