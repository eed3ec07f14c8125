/* Copies between views of one type. Operands: the destination, then the source. */
#ifndef ARMSDK_KERNELS_COPY_H
#define ARMSDK_KERNELS_COPY_H

#include "walk.h"

/* Moves `size` bytes at each step, which may be a whole run of elements. */
void armsdk_copy(const armsdk_walk *walk, armsdk_operands operands, uint32_t size);

/* Copies between shapes that share no strides, each with a walk of its own. */
void armsdk_reshape(const armsdk_walk *to, const armsdk_walk *from, armsdk_operands operands);

#endif
