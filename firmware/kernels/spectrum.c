#include "armsdk_spectrum.h"

#include <float.h>

#include "lanes.h"

static void apply_window(const armsdk_spectrum *spectrum, float *points, const void *signal,
                         int32_t start, const float *window) {
    const int32_t length = spectrum->length;
    int32_t i = 0;
    if (spectrum->takes_int16) {
        for (const int16_t *from = (const int16_t *)signal + start; i < length; i += 4) {
            const lanes samples = lanes_load_int16(from + i, length - i);
            lanes_store_all(points + i,
                            lanes_multiply(samples, lanes_load(window + i, length - i)));
        }
    } else {
        for (const float *from = (const float *)signal + start; i < length; i += 4) {
            const lanes samples = lanes_load(from + i, length - i);
            lanes_store_all(points + i,
                            lanes_multiply(samples, lanes_load(window + i, length - i)));
        }
    }
    for (; i < 2 * spectrum->fft.half; i += 4) {
        lanes_store_all(points + i, lanes_of(0));
    }
}

static void measure(float *re, const float *im, int32_t count, armsdk_measure kind) {
    for (int32_t i = 0; i < count; i += 4) {
        const lanes a = lanes_load_all(re + i), b = lanes_load_all(im + i);
        lanes_store_all(re + i, lanes_add(lanes_multiply(a, a), lanes_multiply(b, b)));
    }
    for (int32_t i = 0; kind == ARMSDK_MAGNITUDE && i < count; i++) {
        re[i] = sqrtf(re[i]);
    }
}

/* Gives the weights that are left. */
static const float *apply_rows(float *to, const float *from, int32_t rows, const uint16_t *spans,
                               const float *weights) {
    for (int32_t row = 0; row < rows; row++, spans += 2) {
        const float *const values = from + spans[0];
        const int32_t count = spans[1];
        lanes sum = lanes_of(0);
        for (int32_t i = 0; i < count; i += 4) {
            const lanes terms = lanes_load(values + i, count - i);
            sum = lanes_add(sum, lanes_multiply(terms, lanes_load(weights + i, count - i)));
        }
        to[row] = lanes_sum(sum);
        weights += count;
    }
    return weights;
}

/* The C library's would round differently from one toolchain to the next. */
static inline float logarithm(float x) {
    if (!(x >= FLT_MIN && x <= FLT_MAX)) {
        return x > FLT_MAX ? x : x >= 0 ? -INFINITY : NAN;
    }
    const uint32_t root_of_half = 0x3F3504F3, one = 0x3F800000;
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits += one - root_of_half;
    const int32_t exponent = (int32_t)(bits >> 23) - 127;
    bits = (bits & 0x7FFFFF) + root_of_half;
    memcpy(&x, &bits, sizeof x);
    const float ratio = (x - 1) / (x + 1), square = ratio * ratio;
    const float series = 2 + square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7)));
    return (float)exponent * 0.693147182f + ratio * series;
}

void armsdk_spectrum_run(const armsdk_spectrum *spectrum, float *features, const void *signal,
                         const float *numbers, float *scratch) {
    const armsdk_fft *const fft = &spectrum->fft;
    for (int32_t frame = 0; frame < spectrum->frames; frame++) {
        float *const points = armsdk_fft_points(fft, scratch);
        apply_window(spectrum, points, signal, frame * spectrum->hop, numbers);
        float *values = armsdk_fft_run(fft, scratch), *spare = values + fft->pitch;
        int32_t count = fft->half + 1;
        if (spectrum->measure == ARMSDK_PAIRS) {
            for (int32_t i = 0; i < count; i++) {
                *features++ = values[i];
                *features++ = spare[i];
            }
            continue;
        }
        measure(values, spare, count, spectrum->measure);
        const float *weights = numbers + spectrum->length;
        if (spectrum->bands) {
            count = spectrum->bands;
            weights = apply_rows(spare, values, count, spectrum->spans, weights);
            spare = values;
            values += fft->pitch;
        }
        for (int32_t i = 0; spectrum->takes_log && i < count; i++) {
            const float raised = values[i] + spectrum->offset;
            values[i] = logarithm(raised < spectrum->floor ? spectrum->floor : raised);
        }
        if (spectrum->coefficients) {
            count = spectrum->coefficients;
            weights =
                apply_rows(spare, values, count, spectrum->spans + 2 * spectrum->bands, weights);
            values = spare;
        }
        for (int32_t i = 0; i < count; i += 4) {
            const int32_t left = count - i;
            const lanes scaled =
                lanes_multiply(lanes_load_all(values + i), lanes_load(weights + i, left));
            lanes_store(features + i, left,
                        lanes_add(scaled, lanes_load(weights + count + i, left)));
        }
        features += count;
    }
}
