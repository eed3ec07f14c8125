/* Floats are read or written in order, and the codes of a row are `step` bytes apart. */
#include "quantize.h"

#if ARMSDK_HELIUM
#include <arm_mve.h>

static inline uint32x4_t lane_offsets(uint32_t step) {
    return vmulq_n_u32(vidupq_n_u32(0, 1), step);
}
#endif

static void quantize_row(armsdk_quantization q, int8_t *out, const float *in,
                         armsdk_transposition shape) {
    const uint32_t step = shape.rows * shape.code_size;
    uint32_t column = 0;
#if ARMSDK_HELIUM
    const int32x4_t minimum = vdupq_n_s32(q.minimum);
    const int32x4_t maximum = vdupq_n_s32(q.maximum);
    const float zero_point = (float)q.zero_point;
    uint32x4_t offsets = lane_offsets(step);
    for (; column < (shape.columns & ~3u); column += 4) {
        const float32x4_t rounded = vrndnq_f32(vmulq_n_f32(vldrwq_f32(in + column), q.factor));
        /* The conversion saturates, and makes NaN 0. */
        int32x4_t codes = vcvtq_s32_f32(vaddq_n_f32(rounded, zero_point));
        codes = vminq_s32(vmaxq_s32(codes, minimum), maximum);
        if (shape.code_size == 1) {
            vstrbq_scatter_offset_s32(out, offsets, codes);
        } else {
            vstrhq_scatter_offset_s32((int16_t *)out, offsets, codes);
        }
        offsets = vaddq_n_u32(offsets, 4 * step);
    }
#endif
    for (; column < shape.columns; column++) {
        const int32_t code = armsdk_quantize_one(&q, in[column]);
        if (shape.code_size == 1) {
            out[column * step] = (int8_t)code;
        } else {
            *(int16_t *)&out[column * step] = (int16_t)code;
        }
    }
}

static void dequantize_row(armsdk_quantization q, float *out, const int8_t *in,
                           armsdk_transposition shape) {
    const uint32_t step = shape.rows * shape.code_size;
    uint32_t column = 0;
#if ARMSDK_HELIUM
    uint32x4_t offsets = lane_offsets(step);
    for (; column < (shape.columns & ~3u); column += 4) {
        const int32x4_t codes = shape.code_size == 1
                                    ? vldrbq_gather_offset_s32(in, offsets)
                                    : vldrhq_gather_offset_s32((const int16_t *)in, offsets);
        const float32x4_t centred = vcvtq_f32_s32(vsubq_n_s32(codes, q.zero_point));
        vstrwq_f32(out + column, vmulq_n_f32(centred, q.factor));
        offsets = vaddq_n_u32(offsets, 4 * step);
    }
#endif
    for (; column < shape.columns; column++) {
        const int8_t *code = &in[column * step];
        out[column] =
            armsdk_dequantize_one(&q, shape.code_size == 1 ? *code : *(const int16_t *)code);
    }
}

static uint32_t first_code(const armsdk_transposition *shape, uint32_t row) {
    const uint32_t batch = row / shape->rows;
    return (batch * shape->rows * shape->columns + row % shape->rows) * shape->code_size;
}

void armsdk_quantize_transposed(const armsdk_quantization *q, void *out, const float *in,
                                const armsdk_transposition *shape) {
    for (uint32_t row = 0; row < shape->batches * shape->rows; row++) {
        quantize_row(*q, (int8_t *)out + first_code(shape, row), in + row * shape->columns, *shape);
    }
}

void armsdk_dequantize_transposed(const armsdk_quantization *q, float *out, const void *in,
                                  const armsdk_transposition *shape) {
    for (uint32_t row = 0; row < shape->batches * shape->rows; row++) {
        const int8_t *codes = (const int8_t *)in + first_code(shape, row);
        dequantize_row(*q, out + row * shape->columns, codes, *shape);
    }
}
