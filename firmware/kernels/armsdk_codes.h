/* The operators of a .tflite on int8 codes. They round as LiteRT's reference kernels do. */
#ifndef ARMSDK_KERNELS_CODES_H
#define ARMSDK_KERNELS_CODES_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int32_t left_zero, right_zero, out_zero; /* Zero points. */
    int32_t low, high;                       /* Of the result. */
} armsdk_codes;

/* Images have their channels last. Each pair is a height and a width. */
typedef struct {
    armsdk_codes codes;
    int32_t batches, in[2], in_depth, out[2], out_depth;
    int32_t taps[2], stride[2], dilation[2];
    int32_t before[2];    /* How far a pool's first window starts outside the image. */
    int32_t weights_step; /* From one batch to the next. */
    bool round_twice;
} armsdk_codes_layer;

/* Each has an entry for each channel of the result. There may be no bias. */
typedef struct {
    const int32_t *bias, *multipliers, *shifts;
} armsdk_codes_scales;

typedef enum { ARMSDK_CODES_ADD, ARMSDK_CODES_SUB, ARMSDK_CODES_MUL } armsdk_codes_operation;

typedef struct {
    armsdk_codes codes;
    armsdk_codes_operation operation;
    int32_t scales[3][2]; /* The multiplier and shift of each operand, and of the result. */
    int32_t count;
    bool left_repeats, right_repeats; /* Whether an operand is one element for all. */
} armsdk_codes_pair;

/* A matrix product is a convolution with one tap. */
void armsdk_codes_convolve(const armsdk_codes_layer *layer, int8_t *out, const int8_t *in,
                           const int8_t *weights, const armsdk_codes_scales *scales);
void armsdk_codes_depthwise(const armsdk_codes_layer *layer, int8_t *out, const int8_t *in,
                            const int8_t *weights, const armsdk_codes_scales *scales);
void armsdk_codes_pool(const armsdk_codes_layer *layer, int8_t *out, const int8_t *in,
                       bool averages);

void armsdk_codes_combine(const armsdk_codes_pair *pair, int8_t *out, const int8_t *left,
                          const int8_t *right);
/* The table starts at the byte `lowest`. */
void armsdk_codes_look_up(uint8_t *out, const uint8_t *in, int32_t count, const uint8_t *table,
                          uint8_t lowest);

#endif
