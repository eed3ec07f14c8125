#include "fast.h"

#include "lanes.h"

/* For x <= 0: 2^n * exp(r), with |r| <= ln(2) / 2 and the second factor from its Taylor series. */
static inline lanes exponential(lanes x) {
    const float rounder = 0x1.8p23f; /* A sum with this has the nearest integer in its low bits. */
    const lanes shifted = lanes_fma_by(x, 0x1.715476p0f, lanes_of(rounder));
    const lanes n = lanes_add(shifted, lanes_of(-rounder));
    const lanes r = lanes_fma_by(n, 0x1.05c61p-29f, lanes_fma_by(n, -0x1.62e43p-1f, x));
    lanes series = lanes_fma_by(r, 1.0f / 720, lanes_of(1.0f / 120));
    series = lanes_fma(series, r, lanes_of(1.0f / 24));
    series = lanes_fma(series, r, lanes_of(1.0f / 6));
    series = lanes_fma(series, r, lanes_of(0.5f));
    series = lanes_fma(series, r, lanes_of(1));
    series = lanes_fma(series, r, lanes_of(1));
    return lanes_zero_below(lanes_multiply(series, lanes_power_of_two(shifted)), x, -80);
}

static float largest_of(const float *in, int32_t length) {
    lanes largest = lanes_of(-INFINITY);
    for (int32_t i = 0; i < length; i += 4) {
        const lanes x = lanes_load(in + i, length - i);
        largest = lanes_maximum(largest, lanes_first(x, length - i, largest));
    }
    return lanes_largest(largest);
}

/* Stores exp(x - largest), and returns the sum. */
static float exponentiate(float *out, const float *in, int32_t length, float largest) {
    lanes sum = lanes_of(0);
    for (int32_t i = 0; i < length; i += 4) {
        const lanes e = exponential(lanes_add(lanes_load(in + i, length - i), lanes_of(-largest)));
        lanes_store(out + i, length - i, e);
        sum = lanes_add(sum, lanes_first(e, length - i, lanes_of(0)));
    }
    return lanes_sum(sum);
}

void armsdk_fast_softmax(float *out, const float *in, int32_t rows, int32_t length) {
    for (; rows > 0; rows--, in += length, out += length) {
        const lanes factor = lanes_of(1 / exponentiate(out, in, length, largest_of(in, length)));
        for (int32_t i = 0; i < length; i += 4) {
            lanes_store(out + i, length - i,
                        lanes_multiply(lanes_load(out + i, length - i), factor));
        }
    }
}

void armsdk_fast_log_softmax(float *out, const float *in, int32_t rows, int32_t length) {
    for (; rows > 0; rows--, in += length, out += length) {
        const float largest = largest_of(in, length);
        /* Once for each row, and in double, where C libraries agree on the rounded result. */
        const float log_sum = (float)log(exponentiate(out, in, length, largest));
        for (int32_t i = 0; i < length; i += 4) {
            const lanes x = lanes_add(lanes_load(in + i, length - i), lanes_of(-largest));
            lanes_store(out + i, length - i, lanes_add(x, lanes_of(-log_sum)));
        }
    }
}

/* x - first - mean. Without the first element, a large offset would cost the mean its digits. */
static inline lanes centred(const float *in, int32_t count, float first, float mean) {
    return lanes_add(lanes_add(lanes_load(in, count), lanes_of(-first)), lanes_of(-mean));
}

static float mean_of(const float *in, int32_t length) {
    lanes sum = lanes_of(0);
    for (int32_t i = 0; i < length; i += 4) {
        const lanes x = centred(in + i, length - i, in[0], 0);
        sum = lanes_add(sum, lanes_first(x, length - i, lanes_of(0)));
    }
    return lanes_sum(sum) / (float)length;
}

static float variance_of(const float *in, int32_t length, float mean) {
    lanes sum = lanes_of(0);
    for (int32_t i = 0; i < length; i += 4) {
        const lanes x = centred(in + i, length - i, in[0], mean);
        sum = lanes_first(lanes_fma(x, x, sum), length - i, sum);
    }
    return lanes_sum(sum) / (float)length;
}

static inline lanes affine(const float *values, int32_t index, int32_t run, int32_t count,
                           float absent) {
    if (values == NULL) {
        return lanes_of(absent);
    }
    return run == 1 ? lanes_load(values + index, count) : lanes_of(values[index]);
}

void armsdk_fast_normalize(const armsdk_norm *norm, const void *const *operands) {
    enum { OUTPUT, MEAN, FACTOR, INPUT, WEIGHT, BIAS };
    const int32_t length = norm->length, run = norm->run;
    const int32_t piece = run == 1 ? length : run; /* No vector spans two runs. */
    const float *weights = operands[WEIGHT], *biases = operands[BIAS];
    for (int32_t row = 0; row < norm->rows; row++) {
        const float *in = (const float *)operands[INPUT] + row * length;
        float *out = (float *)operands[OUTPUT] + row * length;
        const float first = in[0], mean = mean_of(in, length);
        const float factor = 1 / sqrtf(variance_of(in, length, mean) + norm->epsilon);
        ((float *)operands[MEAN])[row] = first + mean;
        ((float *)operands[FACTOR])[row] = factor;
        int32_t index = row % norm->groups * (length / run);
        for (const float *end = in + length; in < end; in += piece, out += piece, index++) {
            for (int32_t i = 0; i < piece; i += 4) {
                const int32_t left = piece - i, at = run == 1 ? index + i : index;
                const lanes x =
                    lanes_multiply(centred(in + i, left, first, mean), lanes_of(factor));
                const lanes weight = affine(weights, at, run, left, 1);
                lanes_store(out + i, left, lanes_fma(x, weight, affine(biases, at, run, left, 0)));
            }
        }
    }
}

/* Sixteen columns of a row share each element on the left. */
static void wide_product(float *out, const float *left, const float *right, int32_t depth,
                         int32_t columns) {
    lanes a = lanes_of(0), b = a, c = a, d = a;
    for (int32_t k = 0; k < depth; k++) {
        const float *row = right + k * columns;
        a = lanes_fma_by(lanes_load_all(row), left[k], a);
        b = lanes_fma_by(lanes_load_all(row + 4), left[k], b);
        c = lanes_fma_by(lanes_load_all(row + 8), left[k], c);
        d = lanes_fma_by(lanes_load_all(row + 12), left[k], d);
    }
    lanes_store(out, 4, a);
    lanes_store(out + 4, 4, b);
    lanes_store(out + 8, 4, c);
    lanes_store(out + 12, 4, d);
}

static void row_product(float *out, const float *left, const float *right, int32_t depth,
                        int32_t columns) {
    int32_t j = 0;
    for (; j + 16 <= columns; j += 16) {
        wide_product(out + j, left, right + j, depth, columns);
    }
    for (; j < columns; j += 4) {
        lanes sum = lanes_of(0);
        for (int32_t k = 0; k < depth; k++) {
            sum = lanes_fma_by(lanes_load(right + k * columns + j, columns - j), left[k], sum);
        }
        lanes_store(out + j, columns - j, sum);
    }
}

void armsdk_fast_product(const armsdk_product *shape, float *out, const float *left,
                         const float *right, const float *bias) {
    const int32_t depth = shape->depth, columns = shape->columns;
    for (int32_t batch = 0; batch < shape->batches; batch++, right += depth * columns) {
        for (int32_t row = 0; row < shape->rows; row++, left += depth, out += columns) {
            row_product(out, left, right, depth, columns);
            for (int32_t j = 0; bias != NULL && j < columns; j += 4) {
                const lanes sum = lanes_load(out + j, columns - j);
                lanes_store(out + j, columns - j,
                            lanes_add(sum, lanes_load(bias + j, columns - j)));
            }
        }
    }
}
