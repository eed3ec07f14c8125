/* The Fourier transform of real values. armsdk/stages/fft.py makes its table, and repeats each of
 * its roundings. */
#ifndef ARMSDK_KERNELS_FFT_H
#define ARMSDK_KERNELS_FFT_H

#include <stdint.h>

/* Loops over four values at a time reach this far before and beyond an array. */
enum { ARMSDK_FFT_LEAD = 4, ARMSDK_FFT_SLACK = 20 };

typedef struct {
    int32_t half;           /* Of the number of points: a multiple of 4. */
    int32_t pitch;          /* Of each of the four arrays in the scratch: `half` and the slack. */
    const uint8_t *radices; /* Their product is `half`. The first is 4, and a 0 ends them. */
    const float *turns;     /* The roots of unity, in the order in which they are used. */
} armsdk_fft;

/* Takes halved values from armsdk_fft_points(). Gives the `half` + 1 real parts, which the
 * imaginary ones follow at a distance of `pitch`. The other two arrays are then free. */
float *armsdk_fft_run(const armsdk_fft *fft, float *scratch);

static inline float *armsdk_fft_points(const armsdk_fft *fft, float *scratch) {
    return scratch + ARMSDK_FFT_LEAD + 2 * fft->pitch;
}

#endif
