/* From frames of sound to features: window, FFT, power, filter bank, logarithm and DCT.
 * armsdk/stages/spectrum.py repeats each of its roundings. */
#ifndef ARMSDK_KERNELS_SPECTRUM_H
#define ARMSDK_KERNELS_SPECTRUM_H

#include <stdbool.h>
#include <stdint.h>

#include "armsdk_fft.h"

typedef enum { ARMSDK_PAIRS, ARMSDK_POWER, ARMSDK_MAGNITUDE } armsdk_measure;

typedef struct {
    armsdk_fft fft;
    int32_t length; /* Of the window. Zeros fill the rest of the transform. */
    int32_t hop;
    int32_t frames;
    bool takes_int16;
    armsdk_measure measure;
    /* The rows of the filter bank, and then those of the DCT. Either may have none. */
    int32_t bands;
    int32_t coefficients;
    const uint16_t *spans; /* For each row: its first column that is not zero, and how many. */
    bool takes_log;        /* Of max(value + offset, floor). */
    float offset;
    float floor;
} armsdk_spectrum;

/* `numbers` has half of the window, the rows, and unless it gives pairs a gain for each feature
 * and then a shift for each. */
void armsdk_spectrum_run(const armsdk_spectrum *spectrum, float *features, const void *signal,
                         const float *numbers, float *scratch);

#endif
