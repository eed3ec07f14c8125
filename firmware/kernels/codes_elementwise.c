#include "armsdk_codes.h"
#include "armsdk_quads.h"

#define LIFT (1 << 20) /* The operands of a sum are scaled with this much room for a fraction. */

static inline quads operand(const int8_t *codes, bool repeats, int32_t at, int32_t count,
                            int32_t zero) {
    const quads value = repeats ? quads_of(*codes) : quads_load_bytes(codes + at, count);
    return quads_add(value, quads_of(-zero));
}

static inline quads scaled(quads value, const int32_t *scale) {
    return quads_scale_twice(value, quads_of(scale[0]), quads_of(scale[1]));
}

void armsdk_codes_combine(const armsdk_codes_pair *settings, int8_t *out, const int8_t *left,
                          const int8_t *right) {
    const armsdk_codes_pair pair = *settings; /* No store can change a copy. */
    for (int32_t i = 0; i < pair.count; i += 4) {
        const int32_t count = pair.count - i;
        quads a = operand(left, pair.left_repeats, i, count, pair.codes.left_zero);
        quads b = operand(right, pair.right_repeats, i, count, pair.codes.right_zero);
        if (pair.operation == ARMSDK_CODES_MUL) {
            a = quads_multiply(a, b);
        } else {
            a = scaled(quads_multiply(a, quads_of(LIFT)), pair.scales[0]);
            b = scaled(quads_multiply(b, quads_of(LIFT)), pair.scales[1]);
            a = quads_add(a,
                          quads_multiply(b, quads_of(pair.operation == ARMSDK_CODES_ADD ? 1 : -1)));
        }
        a = quads_add(scaled(a, pair.scales[2]), quads_of(pair.codes.out_zero));
        quads_store_bytes(out + i, count, quads_clamp(a, pair.codes.low, pair.codes.high));
    }
}

void armsdk_codes_look_up(uint8_t *out, const uint8_t *in, int32_t count, const uint8_t *table,
                          uint8_t lowest) {
#ifdef __ARM_FEATURE_MVE
    for (int32_t i = 0; i < count; i += 16) {
        const mve_pred16_t rest = vctp8q((uint32_t)(count - i));
        const uint8x16_t places = vsubq_n_u8(vldrbq_z_u8(in + i, rest), lowest);
        vstrbq_p_u8(out + i, vldrbq_gather_offset_u8(table, places), rest);
    }
#else
    for (int32_t i = 0; i < count; i++) {
        out[i] = table[(uint8_t)(in[i] - lowest)];
    }
#endif
}
