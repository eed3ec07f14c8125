/* Four floats at a time: in Helium where the compiler targets it, and in plain C otherwise.
 * Both give the same bits, except that Helium flushes subnormal numbers to zero. */
#ifndef ARMSDK_KERNELS_LANES_H
#define ARMSDK_KERNELS_LANES_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#include <arm_mve.h>

typedef float32x4_t lanes;

static inline lanes lanes_of(float value) {
    return vdupq_n_f32(value);
}

/* The first `count` lanes of one, and the rest of another. */
static inline lanes lanes_first(lanes a, int32_t count, lanes rest) {
    return vpselq_f32(a, rest, vctp32q((uint32_t)count));
}

/* Touches only `count` elements, and makes the other lanes 0. */
static inline lanes lanes_load(const float *from, int32_t count) {
    return vldrwq_z_f32(from, vctp32q((uint32_t)count));
}

static inline lanes lanes_load_all(const float *from) {
    return vldrwq_f32(from);
}

static inline void lanes_store(float *to, int32_t count, lanes a) {
    vstrwq_p_f32(to, a, vctp32q((uint32_t)count));
}

static inline void lanes_store_all(float *to, lanes a) {
    vstrwq_f32(to, a);
}

static inline lanes lanes_load_int16(const int16_t *from, int32_t count) {
    return vcvtq_f32_s32(vldrhq_z_s32(from, vctp32q((uint32_t)count)));
}

/* from[3], from[2], from[1], from[0]. */
static inline lanes lanes_load_reversed(const float *from) {
    return vldrwq_gather_shifted_offset_f32(from, vddupq_n_u32(3, 1));
}

/* Eight floats: the even ones, and the odd ones. */
static inline void lanes_load_pairs(const float *from, lanes *even, lanes *odd) {
    /* GCC 12 gives vld2q addressing modes that do not exist. */
    *even = vldrwq_gather_shifted_offset_f32(from, vidupq_n_u32(0, 2));
    *odd = vldrwq_gather_shifted_offset_f32(from + 1, vidupq_n_u32(0, 2));
}

/* To every fourth float. */
static inline void lanes_store_apart(float *to, lanes a) {
    vstrwq_scatter_shifted_offset_f32(to, vidupq_n_u32(0, 4), a);
}

static inline lanes lanes_add(lanes a, lanes b) {
    return vaddq_f32(a, b);
}

static inline lanes lanes_subtract(lanes a, lanes b) {
    return vsubq_f32(a, b);
}

static inline lanes lanes_multiply(lanes a, lanes b) {
    return vmulq_f32(a, b);
}

/* a * b + c, rounded once. */
static inline lanes lanes_fma(lanes a, lanes b, lanes c) {
    return vfmaq_f32(c, a, b);
}

static inline lanes lanes_fma_by(lanes a, float b, lanes c) {
    return vfmaq_n_f32(c, a, b);
}

/* Passes over NaN. */
static inline lanes lanes_maximum(lanes a, lanes b) {
    return vmaxnmq_f32(a, b);
}

/* 2 to the power of the signed number in the low bits of each lane. */
static inline lanes lanes_power_of_two(lanes a) {
    return vreinterpretq_f32_u32(vshlq_n_u32(vaddq_n_u32(vreinterpretq_u32_f32(a), 127), 23));
}

static inline lanes lanes_zero_below(lanes a, lanes test, float limit) {
    return vpselq_f32(lanes_of(0), a, vcmpgtq_f32(lanes_of(limit), test));
}

#else

typedef struct {
    float at[4];
} lanes;

#define LANES_RETURN(expression)                                                                   \
    lanes result;                                                                                  \
    for (int i = 0; i < 4; i++) {                                                                  \
        result.at[i] = (expression);                                                               \
    }                                                                                              \
    return result

static inline lanes lanes_of(float value) {
    LANES_RETURN(value);
}

static inline lanes lanes_first(lanes a, int32_t count, lanes rest) {
    LANES_RETURN(i < count ? a.at[i] : rest.at[i]);
}

static inline lanes lanes_load(const float *from, int32_t count) {
    LANES_RETURN(i < count ? from[i] : 0);
}

static inline lanes lanes_load_all(const float *from) {
    LANES_RETURN(from[i]);
}

static inline void lanes_store(float *to, int32_t count, lanes a) {
    for (int i = 0; i < 4 && i < count; i++) {
        to[i] = a.at[i];
    }
}

static inline void lanes_store_all(float *to, lanes a) {
    lanes_store(to, 4, a);
}

static inline lanes lanes_load_int16(const int16_t *from, int32_t count) {
    LANES_RETURN(i < count ? (float)from[i] : 0);
}

static inline lanes lanes_load_reversed(const float *from) {
    LANES_RETURN(from[3 - i]);
}

static inline void lanes_load_pairs(const float *from, lanes *even, lanes *odd) {
    for (int i = 0; i < 4; i++) {
        even->at[i] = from[2 * i];
        odd->at[i] = from[2 * i + 1];
    }
}

static inline void lanes_store_apart(float *to, lanes a) {
    for (int i = 0; i < 4; i++) {
        to[4 * i] = a.at[i];
    }
}

static inline lanes lanes_add(lanes a, lanes b) {
    LANES_RETURN(a.at[i] + b.at[i]);
}

static inline lanes lanes_subtract(lanes a, lanes b) {
    LANES_RETURN(a.at[i] - b.at[i]);
}

static inline lanes lanes_multiply(lanes a, lanes b) {
    LANES_RETURN(a.at[i] * b.at[i]);
}

static inline lanes lanes_fma(lanes a, lanes b, lanes c) {
    LANES_RETURN(fmaf(a.at[i], b.at[i], c.at[i]));
}

static inline lanes lanes_fma_by(lanes a, float b, lanes c) {
    return lanes_fma(a, lanes_of(b), c);
}

static inline lanes lanes_maximum(lanes a, lanes b) {
    LANES_RETURN(fmaxf(a.at[i], b.at[i]));
}

static inline lanes lanes_power_of_two(lanes a) {
    for (int i = 0; i < 4; i++) {
        uint32_t bits;
        memcpy(&bits, &a.at[i], sizeof bits);
        bits = (bits + 127) << 23;
        memcpy(&a.at[i], &bits, sizeof bits);
    }
    return a;
}

static inline lanes lanes_zero_below(lanes a, lanes test, float limit) {
    LANES_RETURN(limit > test.at[i] ? 0 : a.at[i]);
}

#endif

static inline float lanes_sum(lanes a) {
    float at[4];
    lanes_store(at, 4, a);
    return (at[0] + at[1]) + (at[2] + at[3]);
}

static inline float lanes_largest(lanes a) {
    float at[4];
    lanes_store(at, 4, a);
    return fmaxf(fmaxf(at[0], at[1]), fmaxf(at[2], at[3]));
}

#endif
