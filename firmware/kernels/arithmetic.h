/* Arithmetic for formulas, where PyTorch's differs from C's or C leaves it undefined. */
#ifndef ARMSDK_KERNELS_ARITHMETIC_H
#define ARMSDK_KERNELS_ARITHMETIC_H

#include <math.h>
#include <stdint.h>

/* Integers wrap. */
static inline int64_t armsdk_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t armsdk_multiply(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline int64_t armsdk_negate(int64_t a) {
    return armsdk_multiply(a, -1);
}

/* The callers of these four have checked that b is not zero. */
static inline int64_t armsdk_truncated_quotient(int64_t a, int64_t b) {
    return b == -1 ? armsdk_negate(a) : a / b;
}

static inline int64_t armsdk_truncated_remainder(int64_t a, int64_t b) {
    return b == -1 ? 0 : a % b;
}

static inline int64_t armsdk_floored_quotient(int64_t a, int64_t b) {
    const int rounded_up = armsdk_truncated_remainder(a, b) != 0 && (a < 0) != (b < 0);
    return armsdk_truncated_quotient(a, b) - rounded_up;
}

static inline int64_t armsdk_floored_remainder(int64_t a, int64_t b) {
    const int64_t rest = armsdk_truncated_remainder(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline int64_t armsdk_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits != 0; bits >>= 1) {
        if (bits & 1) {
            result = armsdk_multiply(result, base);
        }
        base = armsdk_multiply(base, base);
    }
    return result;
}

static inline int64_t armsdk_shift_left(int64_t a, int64_t b) {
    return b < 0 || b > 63 ? 0 : (int64_t)((uint64_t)a << b);
}

static inline int64_t armsdk_shift_right(int64_t a, int64_t b) {
    return a >> (b < 0 || b > 63 ? 63 : b);
}

/* PyTorch leaves a cast undefined outside the type's range. This is what it does on x86-64. */
static inline int64_t armsdk_truncate(double a, double limit) {
    return (int64_t)(fabs(a) < limit ? a : -limit);
}

/* Unlike fmax and fmin, these pass NaN on. */
static inline double armsdk_maximum(double a, double b) {
    return a < b || isnan(b) ? b : a;
}

static inline double armsdk_minimum(double a, double b) {
    return a > b || isnan(b) ? b : a;
}

static inline double armsdk_real_floored_remainder(double a, double b) {
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* floor(a / b) is one too high where the division rounds up to a whole number. */
static inline double armsdk_real_floored_quotient(double a, double b) {
    if (b == 0) {
        return a / b;
    }
    const double rest = fmod(a, b);
    const double quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0, a / b) : nearbyint(quotient);
}

static inline double armsdk_erfinv(double a) {
    const double magnitude = fabs(a);
    if (!(magnitude < 1)) {
        return magnitude == 1 ? a * (double)INFINITY : (double)NAN;
    }
    /* Newton's method, from a guess below the root or just above. erfc keeps its digits near 1. */
    double x = sqrt(-log1p(-magnitude * magnitude)) * (0.886 + 0.05 * magnitude);
    for (int step = 0; step < 12; step++) {
        const double error = magnitude < 0.5 ? erf(x) - magnitude : (1 - magnitude) - erfc(x);
        x -= error / (1.1283791670955126 * exp(-x * x));
    }
    return copysign(x, a);
}

#endif
