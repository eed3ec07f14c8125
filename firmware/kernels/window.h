/* Convolution, pooling and resizing over three spatial axes; unused ones have length 1. The walk
 * visits each plane of the output, that is, each batch and channel. */
#ifndef ARMSDK_KERNELS_WINDOW_H
#define ARMSDK_KERNELS_WINDOW_H

#include "walk.h"

typedef struct {
    int32_t out_length;
    int32_t in_length;
    int32_t strides[3]; /* In bytes, for the first three operands. */
    int32_t taps;       /* Zero for adaptive pooling. */
    int32_t step;
    int32_t padding;
    int32_t dilation;
} armsdk_window_axis;

typedef struct {
    armsdk_walk planes;
    armsdk_window_axis axes[3];
} armsdk_window;

typedef struct {
    int32_t channels; /* The input channels of a group. */
    int32_t in_stride;
    int32_t weight_stride;
    bool transposed;
} armsdk_filter;

/* float32 only. Operands: output, input, weight, bias. */
void armsdk_convolve(const armsdk_window *window, armsdk_operands operands,
                     const armsdk_filter *filter);

/* Operands: output, input, indices. */
void armsdk_max_pool(const armsdk_window *window, armsdk_operands operands);

/* A divisor of zero stands for the size of each window. Operands: output, input. */
void armsdk_average_pool(const armsdk_window *window, armsdk_operands operands, bool count_padding,
                         int32_t divisor);

/* Output position p reads the input at p * scale + shift. */
typedef struct {
    double scale[3];
    double shift[3];
} armsdk_sampling;

/* Operands: output, input. */
void armsdk_interpolate(const armsdk_window *window, armsdk_operands operands,
                        const armsdk_sampling *sampling);

#endif
