/* Per-tensor conversion between float32 and 8- or 16-bit codes, bit for bit as PyTorch's
 * quantized_decomposed operators do it: ties go to even, values saturate, and NaN gives code 0.
 *
 * Each function uses Helium where the compiler targets it. Helium flushes subnormal numbers to
 * zero, so the scale must be within 2^-100 to 2^100, and the range of codes must hold 0. */
#ifndef ARMSDK_KERNELS_QUANTIZE_H
#define ARMSDK_KERNELS_QUANTIZE_H

#include <math.h>
#include <stdint.h>

#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 2)
#define ARMSDK_HELIUM 1
#else
#define ARMSDK_HELIUM 0
#endif

typedef struct {
    float factor; /* 1 / scale to quantize, and the scale to dequantize. */
    int32_t zero_point;
    int32_t minimum;
    int32_t maximum;
} armsdk_quantization;

/* A change of dimension order: floats are [batches][rows][columns], and codes are
 * [batches][columns][rows]. From NCHW floats to NHWC codes, the rows are the channels. */
typedef struct {
    uint32_t batches;
    uint32_t rows;
    uint32_t columns;
    uint32_t code_size; /* 1 for int8, 2 for int16. */
} armsdk_transposition;

void armsdk_quantize_int8(const armsdk_quantization *q, int8_t *out, const float *in,
                          uint32_t count);
/* For all 256 codes, with the zero point among them. `out` must not overlap `in`. */
void armsdk_quantize_int8_full_range(const armsdk_quantization *q, int8_t *out, const float *in,
                                     uint32_t count);
void armsdk_quantize_int16(const armsdk_quantization *q, int16_t *out, const float *in,
                           uint32_t count);
void armsdk_dequantize_int8(const armsdk_quantization *q, float *out, const int8_t *in,
                            uint32_t count);
void armsdk_dequantize_int16(const armsdk_quantization *q, float *out, const int16_t *in,
                             uint32_t count);

void armsdk_quantize_transposed(const armsdk_quantization *q, void *out, const float *in,
                                const armsdk_transposition *shape);
void armsdk_dequantize_transposed(const armsdk_quantization *q, float *out, const void *in,
                                  const armsdk_transposition *shape);

/* Clamps before it narrows, or large values would wrap to the opposite sign. */
static inline int32_t armsdk_saturate(float code, int32_t minimum, int32_t maximum) {
    if (code >= (float)maximum) {
        return maximum;
    }
    if (code <= (float)minimum) {
        return minimum;
    }
    return isnan(code) ? 0 : (int32_t)code;
}

static inline int32_t armsdk_quantize_one(const armsdk_quantization *q, float real) {
    const float code = nearbyintf(real * q->factor) + (float)q->zero_point;
    return armsdk_saturate(code, q->minimum, q->maximum);
}

static inline float armsdk_dequantize_one(const armsdk_quantization *q, int32_t code) {
    return (float)(code - q->zero_point) * q->factor;
}

#endif
