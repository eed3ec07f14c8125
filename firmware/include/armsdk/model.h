/* What every generated model has in common: statuses, and descriptors for generic code. */
#ifndef ARMSDK_MODEL_H
#define ARMSDK_MODEL_H

#include <stdint.h>

#include "armsdk/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ARMSDK_API_VERSION 1

/* The numbers are stable. */
typedef enum {
    ARMSDK_OK = 0,
    ARMSDK_ERROR_NOT_INITIALIZED = 1, /* The model's init has not succeeded. */
    ARMSDK_ERROR_NPU_MISMATCH = 2,    /* The model was compiled for another NPU. */
    ARMSDK_ERROR_NPU_RESET = 3,       /* The NPU did not leave reset with the access asked for. */
    ARMSDK_ERROR_NPU_FAULT = 4,       /* The NPU stopped with an error. */
    ARMSDK_ERROR_NPU_TIMEOUT = 5,     /* The NPU's interrupt did not come in time. */
    ARMSDK_ERROR_KERNEL = 6,          /* A bad index, or data that a CPU operator refused. */
    ARMSDK_BUSY = 7,                  /* A started inference has not been polled to its end. */
    ARMSDK_ERROR_NOT_STARTED = 8,     /* There is no inference to poll. */
    ARMSDK_ERROR_BUFFER = 9,          /* Misaligned, too small, overlapping or out of reach. */
    ARMSDK_ERROR_FILE_DAMAGED = 10,   /* It is cut or changed, or is no packed model. */
    ARMSDK_ERROR_FILE_VERSION = 11,   /* The packed model is in a later format. */
    ARMSDK_ERROR_MISSING_KERNEL = 12, /* It needs a CPU kernel that this firmware lacks. */
    ARMSDK_ERROR_NO_ROOM = 13         /* It needs more memory than the loader has. */
} armsdk_status;

/* The numbers are PyTorch's ScalarType codes. */
typedef enum {
    ARMSDK_UINT8 = 0,
    ARMSDK_INT8 = 1,
    ARMSDK_INT16 = 2,
    ARMSDK_INT32 = 3,
    ARMSDK_INT64 = 4,
    ARMSDK_FLOAT16 = 5,
    ARMSDK_FLOAT32 = 6,
    ARMSDK_FLOAT64 = 7,
    ARMSDK_BOOL = 11,
    ARMSDK_UINT16 = 27,
    ARMSDK_UINT32 = 28
} armsdk_dtype;

/* An input or output. Inputs and outputs share memory: a run destroys the inputs, and writing an
 * input destroys the outputs. Outputs are only to be read. */
typedef struct {
    void *data;
    uint32_t size; /* In bytes. */
    armsdk_dtype dtype;
    uint32_t rank;
    const uint32_t *shape;
    const uint8_t *dim_order; /* Axes from outermost to innermost in memory. */
    float scale;              /* real = (code - zero_point) * scale. Zero unless quantized. */
    int32_t zero_point;
} armsdk_tensor;

typedef struct {
    void *start;
    uint32_t size;
} armsdk_range;

typedef struct {
    const char *name;
    armsdk_status (*init)(void);  /* Checks the NPU, and resets it and the model's state. */
    armsdk_status (*run)(void);   /* One inference. */
    armsdk_status (*reset)(void); /* Gives the model's state its first value again. */
    uint32_t input_count;
    uint32_t output_count;
    const armsdk_tensor *inputs;
    const armsdk_tensor *outputs;
    /* In SRAM and in external memory; either may be empty. They hold the inputs, the outputs and
     * what a run needs in between, but no state, so the application may borrow them. */
    armsdk_range arenas[2];
} armsdk_model;

/* A short description for logs. */
const char *armsdk_status_text(armsdk_status status);

#ifdef __cplusplus
}
#endif

#endif
