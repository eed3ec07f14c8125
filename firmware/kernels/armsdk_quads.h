/* Four 32-bit integers at a time: in Helium where the compiler targets it, and in plain C
 * otherwise. Loads and stores touch only `count` elements. */
#ifndef ARMSDK_KERNELS_QUADS_H
#define ARMSDK_KERNELS_QUADS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __ARM_FEATURE_MVE
#include <arm_mve.h>

typedef int32x4_t quads;

static inline quads quads_of(int32_t value) {
    return vdupq_n_s32(value);
}

static inline quads quads_from(int32_t a, int32_t b, int32_t c, int32_t d) {
    return (quads){a, b, c, d};
}

static inline quads quads_load(const int32_t *from, int32_t count) {
    return vldrwq_z_s32(from, vctp32q((uint32_t)count));
}

static inline quads quads_load_bytes(const int8_t *from, int32_t count) {
    return vldrbq_z_s32(from, vctp32q((uint32_t)count));
}

static inline quads quads_load_words(const int16_t *from, int32_t count) {
    return vldrhq_z_s32(from, vctp32q((uint32_t)count));
}

static inline void quads_store_words(int16_t *to, int32_t count, quads a) {
    vstrhq_p_s32(to, a, vctp32q((uint32_t)count));
}

static inline void quads_store(int32_t *to, quads a) {
    vstrwq_s32(to, a);
}

static inline void quads_store_bytes(int8_t *to, int32_t count, quads a) {
    vstrbq_p_s32(to, a, vctp32q((uint32_t)count));
}

static inline quads quads_add(quads a, quads b) {
    return vqaddq_s32(a, b);
}

static inline quads quads_multiply(quads a, quads b) {
    return vmulq_s32(a, b);
}

static inline quads quads_maximum(quads a, quads b) {
    return vmaxq_s32(a, b);
}

static inline quads quads_minimum(quads a, quads b) {
    return vminq_s32(a, b);
}

/* a * multipliers / 2^shifts, rounded first at bit 31 and then with ties away from zero. */
static inline quads quads_scale_twice(quads a, quads multipliers, quads shifts) {
    const quads left = vsubq_s32(vdupq_n_s32(31), shifts), none = vdupq_n_s32(0);
    const quads right = vminq_s32(left, none);
    const quads high = vqrdmulhq_s32(vqshlq_s32(a, vmaxq_s32(left, none)), multipliers);
    return vrshlq_s32(vqaddq_s32(high, vshrq_n_s32(vandq_s32(high, right), 31)), right);
}

/* The same, rounded once. The bits below the 31st cannot move the result of a magnitude. */
static inline quads quads_scale_once(quads a, quads multipliers, quads shifts) {
    const quads left = vmaxq_s32(vsubq_s32(vdupq_n_s32(32), shifts), vdupq_n_s32(0));
    const quads right = vsubq_s32(vdupq_n_s32(31), vaddq_s32(shifts, left));
    const quads high = vqdmulhq_s32(vqshlq_s32(vqabsq_s32(a), left), multipliers);
    const quads size = vrshlq_s32(high, right);
    return vnegq_m_s32(size, size, vcmpltq_n_s32(a, 0));
}

#else

typedef struct {
    int32_t at[4];
} quads;

#define QUADS_RETURN(expression)                                                                   \
    quads result;                                                                                  \
    for (int i = 0; i < 4; i++) {                                                                  \
        const int64_t wide = (expression);                                                         \
        result.at[i] = wide < INT32_MIN   ? INT32_MIN                                              \
                       : wide > INT32_MAX ? INT32_MAX                                              \
                                          : (int32_t)wide;                                         \
    }                                                                                              \
    return result

static inline quads quads_of(int32_t value) {
    QUADS_RETURN(value);
}

static inline quads quads_from(int32_t a, int32_t b, int32_t c, int32_t d) {
    return (quads){{a, b, c, d}};
}

static inline quads quads_load(const int32_t *from, int32_t count) {
    QUADS_RETURN(i < count ? from[i] : 0);
}

static inline quads quads_load_bytes(const int8_t *from, int32_t count) {
    QUADS_RETURN(i < count ? from[i] : 0);
}

static inline quads quads_load_words(const int16_t *from, int32_t count) {
    QUADS_RETURN(i < count ? from[i] : 0);
}

static inline void quads_store_words(int16_t *to, int32_t count, quads a) {
    for (int i = 0; i < 4 && i < count; i++) {
        to[i] = (int16_t)a.at[i];
    }
}

static inline void quads_store(int32_t *to, quads a) {
    for (int i = 0; i < 4; i++) {
        to[i] = a.at[i];
    }
}

static inline void quads_store_bytes(int8_t *to, int32_t count, quads a) {
    for (int i = 0; i < 4 && i < count; i++) {
        to[i] = (int8_t)a.at[i];
    }
}

static inline quads quads_add(quads a, quads b) {
    QUADS_RETURN((int64_t)a.at[i] + b.at[i]);
}

static inline quads quads_multiply(quads a, quads b) {
    QUADS_RETURN((int64_t)a.at[i] * b.at[i]);
}

static inline quads quads_maximum(quads a, quads b) {
    QUADS_RETURN(a.at[i] > b.at[i] ? a.at[i] : b.at[i]);
}

static inline quads quads_minimum(quads a, quads b) {
    QUADS_RETURN(a.at[i] < b.at[i] ? a.at[i] : b.at[i]);
}

static inline int64_t quads_scale_one(int32_t a, int32_t multiplier, int32_t shift, bool twice) {
    const int64_t nudge = twice && shift > 31 ? 1 << 30 : 0;
    const int64_t half = ((int64_t)1 << shift >> 1) + (a >= 0 ? nudge : twice ? -nudge : -1);
    return ((int64_t)a * multiplier + half) >> shift;
}

static inline quads quads_scale_twice(quads a, quads multipliers, quads shifts) {
    QUADS_RETURN(quads_scale_one(a.at[i], multipliers.at[i], shifts.at[i], true));
}

static inline quads quads_scale_once(quads a, quads multipliers, quads shifts) {
    QUADS_RETURN(quads_scale_one(a.at[i], multipliers.at[i], shifts.at[i], false));
}

#endif

static inline quads quads_clamp(quads a, int32_t low, int32_t high) {
    return quads_minimum(quads_maximum(a, quads_of(low)), quads_of(high));
}

#endif
