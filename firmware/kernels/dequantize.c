#include "quantize.h"

#if ARMSDK_HELIUM
#include <arm_mve.h>

static inline float32x4_t to_reals(int32x4_t codes, int32_t zero_point, float scale) {
    return vmulq_n_f32(vcvtq_f32_s32(vsubq_n_s32(codes, zero_point)), scale);
}
#endif

void armsdk_dequantize_int8(const armsdk_quantization *q, float *out, const int8_t *in,
                            uint32_t count) {
    const armsdk_quantization local = *q; /* Or each store would reload it. */
#if ARMSDK_HELIUM
    for (; count >= 4; count -= 4, in += 4, out += 4) {
        vstrwq_f32(out, to_reals(vldrbq_s32(in), local.zero_point, local.factor));
    }
#endif
    for (uint32_t i = 0; i < count; i++) {
        out[i] = armsdk_dequantize_one(&local, in[i]);
    }
}

void armsdk_dequantize_int16(const armsdk_quantization *q, float *out, const int16_t *in,
                             uint32_t count) {
    const armsdk_quantization local = *q;
#if ARMSDK_HELIUM
    for (; count >= 4; count -= 4, in += 4, out += 4) {
        vstrwq_f32(out, to_reals(vldrhq_s32(in), local.zero_point, local.factor));
    }
#endif
    for (uint32_t i = 0; i < count; i++) {
        out[i] = armsdk_dequantize_one(&local, in[i]);
    }
}
