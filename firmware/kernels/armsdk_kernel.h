/* The interface of a kernel that the application supplies. For the operator namespace::name, define
 *
 *     armsdk_status armsdk_kernel_namespace_name(const armsdk_call *call);
 *
 * and return ARMSDK_OK, or ARMSDK_ERROR_KERNEL to stop the inference. */
#ifndef ARMSDK_KERNEL_H
#define ARMSDK_KERNEL_H

#include <math.h>

#include "armsdk/model.h"

typedef enum {
    ARMSDK_ARGUMENT_NONE,
    ARMSDK_ARGUMENT_TENSOR,
    ARMSDK_ARGUMENT_INTEGER, /* Also bool, ScalarType and MemoryFormat. */
    ARMSDK_ARGUMENT_REAL,
    ARMSDK_ARGUMENT_TEXT,
    ARMSDK_ARGUMENT_LIST
} armsdk_argument_kind;

typedef struct armsdk_argument {
    armsdk_argument_kind kind;
    uint32_t count; /* The items of a list. */
    union {
        const armsdk_tensor *tensor; /* Only to be read. */
        int64_t integer;
        double real;
        const char *text;
        const struct armsdk_argument *items;
    } as;
} armsdk_argument;

typedef struct {
    const char *overload;             /* For example "out" or "Scalar_out". */
    const armsdk_argument *arguments; /* In the schema's order, without the out arguments. */
    uint32_t argument_count;
    const armsdk_tensor *outputs;
    uint32_t output_count;
} armsdk_call;

#endif
