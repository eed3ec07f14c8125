/* For the loops that a model generates for its large tensors. They give the same results as the
 * general kernels, without finding each element's type and place at run time. */
#ifndef ARMSDK_KERNELS_LOOPS_H
#define ARMSDK_KERNELS_LOOPS_H

#include "walk.h"

/* An element of a tensor. Later tensors of other types reuse its memory, hence may_alias. */
#define ARMSDK_AT(type, start, bytes)                                                              \
    (*(armsdk_##type *)((uintptr_t)(start) + (uintptr_t)(intptr_t)(bytes)))

typedef float armsdk_float32 ARMSDK_MAY_ALIAS;
typedef double armsdk_float64 ARMSDK_MAY_ALIAS;
typedef int8_t armsdk_int8 ARMSDK_MAY_ALIAS;
typedef int16_t armsdk_int16 ARMSDK_MAY_ALIAS;
typedef int32_t armsdk_int32 ARMSDK_MAY_ALIAS;
typedef int64_t armsdk_int64 ARMSDK_MAY_ALIAS;
typedef uint8_t armsdk_uint8;
typedef uint16_t armsdk_uint16 ARMSDK_MAY_ALIAS;
typedef uint32_t armsdk_uint32 ARMSDK_MAY_ALIAS;
typedef uint64_t armsdk_uint64 ARMSDK_MAY_ALIAS;

#endif
