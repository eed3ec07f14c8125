/* The kernels of --fast-kernels: float32 throughout, on dense tensors.
 *
 * The integer reference repeats their arithmetic step by step, in sdk/reference/fast_kernels.py,
 * so change both together. No product here feeds a sum, since a compiler might fuse the two. */
#ifndef ARMSDK_KERNELS_FAST_H
#define ARMSDK_KERNELS_FAST_H

#include <stdint.h>

void armsdk_fast_softmax(float *out, const float *in, int32_t rows, int32_t length);
void armsdk_fast_log_softmax(float *out, const float *in, int32_t rows, int32_t length);

typedef struct {
    int32_t rows;
    int32_t length;
    int32_t groups; /* After so many rows, the weights and biases start again. */
    int32_t run;    /* How many elements in turn share a weight and a bias. */
    float epsilon;
} armsdk_norm;

/* Operands: output, mean, 1 / deviation, input, weight, bias. The last two may be null. */
void armsdk_fast_normalize(const armsdk_norm *norm, const void *const *operands);

typedef struct {
    int32_t batches;
    int32_t rows;
    int32_t depth;
    int32_t columns;
} armsdk_product;

/* The bias has an element for each column, or is null. */
void armsdk_fast_product(const armsdk_product *shape, float *out, const float *left,
                         const float *right, const float *bias);

#endif
