/* Samples an image at the points of a grid, whose coordinates run from -1 to 1. */
#ifndef ARMSDK_KERNELS_GRID_SAMPLE_H
#define ARMSDK_KERNELS_GRID_SAMPLE_H

#include "walk.h"

typedef enum { ARMSDK_EDGE_ZEROS, ARMSDK_EDGE_BORDER, ARMSDK_EDGE_REFLECTION } armsdk_edge;

typedef struct {
    int32_t lengths[2]; /* The image's width, then its height. */
    int32_t strides[2];
    armsdk_edge edge;
    bool nearest; /* Or else bilinear. */
    bool align_corners;
} armsdk_grid;

/* Operands: output, the first pixel of its plane of the image, x, y. */
void armsdk_grid_sample(const armsdk_walk *walk, armsdk_operands operands, const armsdk_grid *grid);

#endif
