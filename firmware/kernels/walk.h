/* The core of the general kernels: steps through several strided views of tensors at once.
 *
 * Broadcasting, dimension order, slicing and transposing are all worked out when the model is
 * generated, and arrive as strides. A kernel's `operands` are the first elements of its views,
 * outputs first. */
#ifndef ARMSDK_KERNELS_WALK_H
#define ARMSDK_KERNELS_WALK_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "armsdk/model.h"

#define ARMSDK_MAX_AXES 16
#define ARMSDK_MAX_OPERANDS 8

typedef struct {
    uint8_t axis_count;
    uint8_t operand_count;
    uint8_t dtypes[ARMSDK_MAX_OPERANDS];
    /* For each axis, outermost first: its length, then each operand's stride in bytes. */
    const int32_t *axes;
} armsdk_walk;

/* A walk in two levels, for kernels that take a whole row to make a result. */
typedef struct {
    armsdk_walk outer;
    armsdk_walk inner;
    int32_t length; /* The elements in a row. */
} armsdk_rows;

typedef const void *const *armsdk_operands;

typedef struct {
    const armsdk_walk *walk;
    const void *at[ARMSDK_MAX_OPERANDS];
    int32_t index[ARMSDK_MAX_AXES];
} armsdk_cursor;

/* An element, widened: floating-point types are `real`, and the others `integer`. */
typedef union {
    double real;
    int64_t integer;
} armsdk_value;

/* Both return false when there is no element to visit. */
bool armsdk_begin(armsdk_cursor *cursor, const armsdk_walk *walk, armsdk_operands operands);
bool armsdk_next(armsdk_cursor *cursor);

#define ARMSDK_FOR_EACH(cursor, walk, operands)                                                    \
    for (bool cursor##_valid = armsdk_begin(&cursor, walk, operands); cursor##_valid;              \
         cursor##_valid = armsdk_next(&cursor))

/* Stores round reals to the type, and wrap integers. */
armsdk_value armsdk_load_at(const void *element, uint8_t dtype);
void armsdk_store_at(const void *element, uint8_t dtype, armsdk_value value);

static inline const void *armsdk_offset(const void *element, int32_t bytes) {
    return (const char *)element + bytes;
}

static inline bool armsdk_is_real(uint8_t dtype) {
    return dtype >= ARMSDK_FLOAT16 && dtype <= ARMSDK_FLOAT64;
}

static inline armsdk_value armsdk_load(const armsdk_cursor *cursor, int operand) {
    return armsdk_load_at(cursor->at[operand], cursor->walk->dtypes[operand]);
}

static inline void armsdk_store(const armsdk_cursor *cursor, int operand, armsdk_value value) {
    armsdk_store_at(cursor->at[operand], cursor->walk->dtypes[operand], value);
}

static inline void armsdk_store_real(const armsdk_cursor *cursor, int operand, double real) {
    armsdk_store(cursor, operand, (armsdk_value){.real = real});
}

/* PyTorch's order, in which NaN is the largest. */
bool armsdk_greater(armsdk_value a, armsdk_value b, uint8_t dtype);

#endif
