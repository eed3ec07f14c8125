#include "armsdk_codes.h"
#include "armsdk_quads.h"

/* The products of one run of codes with each of four, and the sum of that one. */
typedef struct {
    int32_t a, b, c, d, total;
} products;

static inline products add_products(products sums, const int8_t *left, const int8_t *a,
                                    const int8_t *b, const int8_t *c, const int8_t *d,
                                    int32_t count) {
#ifdef __ARM_FEATURE_MVE
    for (; count >= 16; count -= 16, left += 16, a += 16, b += 16, c += 16, d += 16) {
        const int8x16_t x = vldrbq_s8(left);
        sums.total = vaddvaq_s8(sums.total, x);
        sums.a = vmladavaq_s8(sums.a, x, vldrbq_s8(a));
        sums.b = vmladavaq_s8(sums.b, x, vldrbq_s8(b));
        sums.c = vmladavaq_s8(sums.c, x, vldrbq_s8(c));
        sums.d = vmladavaq_s8(sums.d, x, vldrbq_s8(d));
    }
    if (count > 0) {
        const mve_pred16_t rest = vctp8q((uint32_t)count);
        const int8x16_t x = vldrbq_z_s8(left, rest);
        sums.total = vaddvaq_s8(sums.total, x);
        sums.a = vmladavaq_s8(sums.a, x, vldrbq_z_s8(a, rest));
        sums.b = vmladavaq_s8(sums.b, x, vldrbq_z_s8(b, rest));
        sums.c = vmladavaq_s8(sums.c, x, vldrbq_z_s8(c, rest));
        sums.d = vmladavaq_s8(sums.d, x, vldrbq_z_s8(d, rest));
    }
#else
    for (int32_t i = 0; i < count; i++) {
        sums.total += left[i];
        sums.a += left[i] * a[i];
        sums.b += left[i] * b[i];
        sums.c += left[i] * c[i];
        sums.d += left[i] * d[i];
    }
#endif
    return sums;
}

static int32_t sum_of(const int8_t *codes, int32_t count) {
    const products none = {0, 0, 0, 0, 0};
    return add_products(none, codes, codes, codes, codes, codes, count).total;
}

/* What turns the sums of four channels into their codes. */
typedef struct {
    quads offsets, multipliers, shifts;
    int32_t count;
} channels;

static inline channels channels_at(const armsdk_codes_scales *scales, int32_t first,
                                   int32_t count) {
    const channels four = {
        scales->bias ? quads_load(scales->bias + first, count) : quads_of(0),
        quads_load(scales->multipliers + first, count),
        quads_load(scales->shifts + first, count),
        count,
    };
    return four;
}

static inline void finish(const armsdk_codes_layer *layer, const channels *four, quads sums,
                          int8_t *out) {
    sums = quads_add(sums, four->offsets);
    sums = layer->round_twice ? quads_scale_twice(sums, four->multipliers, four->shifts)
                              : quads_scale_once(sums, four->multipliers, four->shifts);
    sums = quads_add(sums, quads_of(layer->codes.out_zero));
    quads_store_bytes(out, four->count, quads_clamp(sums, layer->codes.low, layer->codes.high));
}

/* Four channels of one image. The zero points are taken off each sum, not off each code. */
static void convolve_four(const armsdk_codes_layer *layer, channels four, int8_t *out,
                          const int8_t *in, const int8_t *a) {
    const int32_t size = layer->taps[0] * layer->taps[1] * layer->in_depth;
    const int8_t *b = a + (four.count > 1) * size, *c = b + (four.count > 2) * size;
    const int8_t *d = c + (four.count > 3) * size;
    const int32_t in_zero = layer->codes.left_zero, zero = layer->codes.right_zero;
    const quads totals =
        quads_from(sum_of(a, size), sum_of(b, size), sum_of(c, size), sum_of(d, size));
    const quads weights = quads_add(totals, quads_of(-zero * size));
    four.offsets = quads_add(four.offsets, quads_multiply(weights, quads_of(-in_zero)));

    const int32_t line = layer->in[1] * layer->in_depth;
    const int32_t runs = layer->dilation[1] > 1 ? layer->taps[1] : 1; /* In a line of taps. */
    const int32_t run = size / layer->taps[0] / runs;
    for (int32_t y = 0; y < layer->out[0]; y++) {
        const int8_t *corner = in + y * layer->stride[0] * line;
        for (int32_t x = 0; x < layer->out[1]; x++, out += layer->out_depth) {
            const int8_t *window = corner + x * layer->stride[1] * layer->in_depth;
            products sums = {0, 0, 0, 0, 0};
            sums = add_products(sums, window, a, b, c, d, run);
            for (int32_t i = 1, at = run; at < size; i++, at += run) {
                const int8_t *part = window + i / runs * layer->dilation[0] * line +
                                     i % runs * layer->dilation[1] * layer->in_depth;
                sums = add_products(sums, part, a + at, b + at, c + at, d + at, run);
            }
            const quads all = quads_from(sums.a, sums.b, sums.c, sums.d);
            finish(layer, &four, quads_add(all, quads_of(-zero * sums.total)), out);
        }
    }
}

void armsdk_codes_convolve(const armsdk_codes_layer *layer, int8_t *out, const int8_t *in,
                           const int8_t *weights, const armsdk_codes_scales *scales) {
    const int32_t size = layer->taps[0] * layer->taps[1] * layer->in_depth;
    for (int32_t batch = 0; batch < layer->batches; batch++) {
        for (int32_t first = 0; first < layer->out_depth; first += 4) {
            const channels four = channels_at(scales, first, layer->out_depth - first);
            convolve_four(layer, four, out + first, in, weights + first * size);
        }
        in += layer->in[0] * layer->in[1] * layer->in_depth;
        out += layer->out[0] * layer->out[1] * layer->out_depth;
        weights += layer->weights_step;
    }
}

static inline quads centred(const int8_t *codes, int32_t count, int32_t zero) {
    return quads_add(quads_load_bytes(codes, count), quads_of(-zero));
}

static inline quads weighted(const armsdk_codes_layer *layer, const int8_t *window,
                             const int8_t *weights, int32_t count) {
    const int32_t depth = layer->in_depth;
    quads sums = quads_of(0);
    for (int32_t y = 0; y < layer->taps[0]; y++) {
        const int8_t *line = window + y * layer->dilation[0] * layer->in[1] * depth;
        for (int32_t x = 0; x < layer->taps[1]; x++, weights += depth) {
            const quads value =
                centred(line + x * layer->dilation[1] * depth, count, layer->codes.left_zero);
            sums = quads_add(
                sums, quads_multiply(value, centred(weights, count, layer->codes.right_zero)));
        }
    }
    return sums;
}

void armsdk_codes_depthwise(const armsdk_codes_layer *layer, int8_t *out, const int8_t *in,
                            const int8_t *weights, const armsdk_codes_scales *scales) {
    const int32_t depth = layer->in_depth, line = layer->in[1] * depth;
    for (int32_t row = 0; row < layer->batches * layer->out[0]; row++) {
        const int32_t top =
            row / layer->out[0] * layer->in[0] + row % layer->out[0] * layer->stride[0];
        for (int32_t x = 0; x < layer->out[1]; x++, out += depth) {
            const int8_t *window = in + top * line + x * layer->stride[1] * depth;
            for (int32_t first = 0; first < depth; first += 4) {
                const channels four = channels_at(scales, first, depth - first);
                finish(layer, &four, weighted(layer, window + first, weights + first, four.count),
                       out + first);
            }
        }
    }
}

/* The part of a window that is inside the image, along one axis. */
typedef struct {
    int32_t start, count;
} span;

static span inside(const armsdk_codes_layer *layer, int axis, int32_t place) {
    const int32_t start = place * layer->stride[axis] - layer->before[axis];
    const int32_t end = start + layer->taps[axis];
    span part = {start < 0 ? 0 : start, 0};
    part.count = (end < layer->in[axis] ? end : layer->in[axis]) - part.start;
    return part;
}

static inline quads divided(quads sums, int32_t count) {
    int32_t at[4];
    quads_store(at, sums);
    for (int i = 0; i < 4; i++) {
        at[i] = (at[i] + (at[i] < 0 ? -(count / 2) : count / 2)) / count;
    }
    return quads_load(at, 4);
}

void armsdk_codes_pool(const armsdk_codes_layer *layer, int8_t *out, const int8_t *in,
                       bool averages) {
    const int32_t depth = layer->in_depth, line = layer->in[1] * depth;
    for (int32_t row = 0; row < layer->batches * layer->out[0]; row++) {
        const span down = inside(layer, 0, row % layer->out[0]);
        const int8_t *top = in + (row / layer->out[0] * layer->in[0] + down.start) * line;
        for (int32_t place = 0; place < layer->out[1]; place++, out += depth) {
            const span across = inside(layer, 1, place);
            for (int32_t first = 0; first < depth; first += 4) {
                quads result = quads_of(averages ? 0 : INT8_MIN);
                for (int32_t y = 0; y < down.count; y++) {
                    const int8_t *codes = top + y * line + across.start * depth + first;
                    for (int32_t x = 0; x < across.count; x++) {
                        const quads value = quads_load_bytes(codes + x * depth, depth - first);
                        result = averages ? quads_add(result, value) : quads_maximum(result, value);
                    }
                }
                result = averages ? divided(result, down.count * across.count) : result;
                result = quads_clamp(result, layer->codes.low, layer->codes.high);
                quads_store_bytes(out + first, depth - first, result);
            }
        }
    }
}
