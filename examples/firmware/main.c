/* Runs two models on signals whose answers are known, and returns how many were wrong. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "stripes.h"
#include "tone.h"

#define PI 3.14159265f
#define IMAGE_WIDTH 8

typedef enum { HORIZONTAL, VERTICAL } direction;

static const char *const direction_names[] = {"horizontal", "vertical"};

static void check(armsdk_status status) {
    if (status != ARMSDK_OK) {
        printf("error: %s\n", armsdk_status_text(status));
        exit(EXIT_FAILURE);
    }
}

/* This model takes and gives floats. */
static int hear(int periods) {
    float *audio = tone_input_0();
    for (int i = 0; i < TONE_INPUT_0_COUNT; i++) {
        audio[i] = sinf(2 * PI * (float)(periods * i) / TONE_INPUT_0_COUNT + 1);
    }
    check(tone_run());

    const float *strengths = tone_output_0();
    int strongest = 0;
    for (int i = 1; i < TONE_OUTPUT_0_COUNT; i++) {
        if (strengths[i] > strengths[strongest]) {
            strongest = i;
        }
    }
    return strongest;
}

/* This one takes and gives int8 codes, so the CPU converts nothing. */
static direction see(direction drawn) {
    const int8_t black = STRIPES_INPUT_0_ZERO_POINT;
    const int8_t white = (int8_t)(lroundf(0.9f / STRIPES_INPUT_0_SCALE) + black);
    int8_t *image = stripes_input_0();
    for (int i = 0; i < STRIPES_INPUT_0_COUNT; i++) {
        const int stripe = drawn == HORIZONTAL ? i / IMAGE_WIDTH : i % IMAGE_WIDTH;
        image[i] = stripe % 2 ? white : black;
    }
    check(stripes_run());

    const int8_t *changes = stripes_output_0();
    return changes[0] > changes[1] ? HORIZONTAL : VERTICAL;
}

int main(void) {
    check(tone_init());
    check(stripes_init());

    int wrong = 0;
    for (int periods = 2; periods < TONE_OUTPUT_0_COUNT; periods += 2) {
        const int heard = hear(periods);
        printf("tone: played %d periods, heard %d\n", periods, heard);
        wrong += heard != periods;
    }
    for (direction drawn = HORIZONTAL; drawn <= VERTICAL; drawn++) {
        const direction seen = see(drawn);
        printf("stripes: drew %s, saw %s\n", direction_names[drawn], direction_names[seen]);
        wrong += seen != drawn;
    }
    return wrong;
}
