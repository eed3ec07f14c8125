/* Eight 16-bit numbers at a time: in Helium where the compiler targets it, else in plain C. */
#ifndef ARMSDK_KERNELS_OCTETS_H
#define ARMSDK_KERNELS_OCTETS_H

#include <stdint.h>

#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 1)
#include <arm_mve.h>

typedef int16x8_t octet;

#define OCTET_UNSIGNED(a) vreinterpretq_u16_s16(a)
#define OCTET_SIGNED(a) vreinterpretq_s16_u16(a)

static inline octet octet_of(int16_t value) {
    return vdupq_n_s16(value);
}

static inline octet octet_load(const int16_t *from) {
    return vldrhq_s16(from);
}

/* Places count bytes, and indices count elements. */
static inline octet octet_gather_bytes(const uint8_t *from, octet places) {
    return OCTET_SIGNED(vldrbq_gather_offset_u16(from, OCTET_UNSIGNED(places)));
}

static inline octet octet_gather(const void *from, octet places) {
    return vldrhq_gather_offset_s16((const int16_t *)from, OCTET_UNSIGNED(places));
}

static inline octet octet_look_up(const int16_t *table, octet indices) {
    return vldrhq_gather_shifted_offset_s16(table, OCTET_UNSIGNED(indices));
}

static inline void octet_scatter_bytes(uint8_t *to, octet indices, octet a) {
    vstrbq_scatter_offset_u16(to, OCTET_UNSIGNED(indices), OCTET_UNSIGNED(a));
}

static inline void octet_scatter(int16_t *to, octet indices, octet a) {
    vstrhq_scatter_shifted_offset_s16(to, OCTET_UNSIGNED(indices), a);
}

static inline octet octet_add(octet a, octet b) {
    return vaddq_s16(a, b);
}

static inline octet octet_subtract(octet a, octet b) {
    return vsubq_s16(a, b);
}

static inline octet octet_and(octet a, int16_t mask) {
    return vandq_s16(a, vdupq_n_s16(mask));
}

static inline octet octet_swap_bytes(octet a) {
    return vreinterpretq_s16_s8(vrev16q_s8(vreinterpretq_s8_s16(a)));
}

static inline octet octet_weigh(octet a, int16_t of_a, octet b, int16_t of_b) {
    return vmlaq_n_s16(vmulq_n_s16(a, of_a), b, of_b);
}

/* a * b / 32768, rounded. */
static inline octet octet_fraction(octet a, octet b) {
    return vqrdmulhq_s16(a, b);
}

static inline octet octet_fraction_of(octet a, int16_t b) {
    return vqrdmulhq_n_s16(a, b);
}

/* a / 16, rounded, and held between 0 and 255. */
static inline octet octet_sixteenths(octet a) {
    return vreinterpretq_s16_u8(vqrshrunbq_n_s16(vdupq_n_u8(0), a, 4));
}

/* The same for what is in that range already. */
static inline octet octet_plain_sixteenths(octet a) {
    return vrshrq_n_s16(a, 4);
}

/* `count` bits from bit `first` up. Masks would take registers, which are scarce. */
#define OCTET_BITS(a, first, count)                                                                \
    OCTET_SIGNED(vshrq_n_u16(vshlq_n_u16(OCTET_UNSIGNED(a), 16 - (first) - (count)), 16 - (count)))
#define OCTET_TOP_BITS(a, count) OCTET_SIGNED(vshrq_n_u16(OCTET_UNSIGNED(a), 16 - (count)))

#else
#include <string.h>

typedef struct {
    int16_t at[8];
} octet;

#define OCTET_RETURN(expression)                                                                   \
    octet result;                                                                                  \
    for (int i = 0; i < 8; i++) {                                                                  \
        result.at[i] = (int16_t)(expression);                                                      \
    }                                                                                              \
    return result

static inline octet octet_of(int16_t value) {
    OCTET_RETURN(value);
}

static inline octet octet_load(const int16_t *from) {
    OCTET_RETURN(from[i]);
}

static inline octet octet_gather_bytes(const uint8_t *from, octet places) {
    OCTET_RETURN(from[places.at[i]]);
}

static inline octet octet_gather(const void *from, octet places) {
    OCTET_RETURN(((const int16_t *)from)[places.at[i] / 2]);
}

static inline octet octet_look_up(const int16_t *table, octet indices) {
    OCTET_RETURN(table[indices.at[i]]);
}

static inline void octet_scatter_bytes(uint8_t *to, octet indices, octet a) {
    for (int i = 0; i < 8; i++) {
        to[(uint16_t)indices.at[i]] = (uint8_t)a.at[i];
    }
}

static inline void octet_scatter(int16_t *to, octet indices, octet a) {
    for (int i = 0; i < 8; i++) {
        memcpy(to + (uint16_t)indices.at[i], &a.at[i], sizeof a.at[i]);
    }
}

static inline octet octet_add(octet a, octet b) {
    OCTET_RETURN(a.at[i] + b.at[i]);
}

static inline octet octet_subtract(octet a, octet b) {
    OCTET_RETURN(a.at[i] - b.at[i]);
}

static inline octet octet_and(octet a, int16_t mask) {
    OCTET_RETURN(a.at[i] & mask);
}

static inline octet octet_swap_bytes(octet a) {
    OCTET_RETURN((uint16_t)a.at[i] >> 8 | (a.at[i] & 0xFF) << 8);
}

static inline octet octet_weigh(octet a, int16_t of_a, octet b, int16_t of_b) {
    OCTET_RETURN(a.at[i] * of_a + b.at[i] * of_b);
}

static inline octet octet_fraction(octet a, octet b) {
    OCTET_RETURN(((int32_t)a.at[i] * b.at[i] + 0x4000) >> 15);
}

static inline octet octet_fraction_of(octet a, int16_t b) {
    return octet_fraction(a, octet_of(b));
}

static inline octet octet_sixteenths(octet a) {
    OCTET_RETURN(a.at[i] < 0 ? 0 : a.at[i] > 255 * 16 ? 255 : (a.at[i] + 8) >> 4);
}

static inline octet octet_plain_sixteenths(octet a) {
    return octet_sixteenths(a);
}

static inline octet octet_bits(octet a, int first, int count) {
    OCTET_RETURN((uint16_t)a.at[i] >> first & ((1 << count) - 1));
}

#define OCTET_BITS(a, first, count) octet_bits(a, first, count)
#define OCTET_TOP_BITS(a, count) octet_bits(a, 16 - (count), count)

#endif

#endif
