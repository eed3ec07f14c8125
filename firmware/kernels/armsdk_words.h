/* Eight 16-bit fixed-point numbers at a time: in Helium where the compiler targets it, and in
 * plain C otherwise. Results saturate. Loads and stores touch only `count` elements. */
#ifndef ARMSDK_KERNELS_WORDS_H
#define ARMSDK_KERNELS_WORDS_H

#include <stdint.h>

#ifdef __ARM_FEATURE_MVE
#include <arm_mve.h>

typedef int16x8_t words;

static inline words words_of(int32_t value) {
    return vdupq_n_s16((int16_t)value);
}

static inline words words_load(const int16_t *from, int32_t count) {
    return vldrhq_z_s16(from, vctp16q((uint32_t)count));
}

static inline void words_store(int16_t *to, int32_t count, words a) {
    vstrhq_p_s16(to, a, vctp16q((uint32_t)count));
}

static inline words words_add(words a, words b) {
    return vqaddq_s16(a, b);
}

static inline words words_subtract(words a, words b) {
    return vqsubq_s16(a, b);
}

/* Ties go up, here and in the mean. */
static inline words words_multiply(words a, words b) {
    return vqrdmulhq_s16(a, b);
}

static inline words words_mean(words a, words b) {
    return vrhaddq_s16(a, b);
}

static inline words words_and(words a, int32_t bits) {
    return vandq_s16(a, words_of(bits));
}

/* To the left, or for a negative number to the right with ties going up. */
static inline words words_shift(words a, int32_t places) {
    return vqrshlq_n_s16(a, places);
}

static inline words words_if_below(words test, int32_t limit, words a, words otherwise) {
    return vpselq_s16(a, otherwise, vcmpltq_n_s16(test, (int16_t)limit));
}

#else

typedef struct {
    int16_t at[8];
} words;

#define WORDS_RETURN(expression)                                                                   \
    words result;                                                                                  \
    for (int i = 0; i < 8; i++) {                                                                  \
        const int32_t wide = (expression);                                                         \
        result.at[i] = (int16_t)(wide < INT16_MIN   ? INT16_MIN                                    \
                                 : wide > INT16_MAX ? INT16_MAX                                    \
                                                    : wide);                                       \
    }                                                                                              \
    return result

static inline words words_of(int32_t value) {
    WORDS_RETURN(value);
}

static inline words words_load(const int16_t *from, int32_t count) {
    WORDS_RETURN(i < count ? from[i] : 0);
}

static inline void words_store(int16_t *to, int32_t count, words a) {
    for (int i = 0; i < 8 && i < count; i++) {
        to[i] = a.at[i];
    }
}

static inline words words_add(words a, words b) {
    WORDS_RETURN(a.at[i] + b.at[i]);
}

static inline words words_subtract(words a, words b) {
    WORDS_RETURN(a.at[i] - b.at[i]);
}

static inline words words_multiply(words a, words b) {
    WORDS_RETURN((a.at[i] * b.at[i] + (1 << 14)) >> 15);
}

static inline words words_mean(words a, words b) {
    WORDS_RETURN((a.at[i] + b.at[i] + 1) >> 1);
}

static inline words words_and(words a, int32_t bits) {
    WORDS_RETURN(a.at[i] & bits);
}

static inline words words_shift(words a, int32_t places) {
    WORDS_RETURN(places < 0 ? (a.at[i] + (1 << -places >> 1)) >> -places : a.at[i] * (1 << places));
}

static inline words words_if_below(words test, int32_t limit, words a, words otherwise) {
    WORDS_RETURN(test.at[i] < limit ? a.at[i] : otherwise.at[i]);
}

#endif

#endif
