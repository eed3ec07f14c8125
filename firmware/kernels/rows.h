/* Kernels that make several passes over each row. */
#ifndef ARMSDK_KERNELS_ROWS_H
#define ARMSDK_KERNELS_ROWS_H

#include "walk.h"

/* Operands: output, input. */
void armsdk_softmax(const armsdk_rows *rows, armsdk_operands operands);
void armsdk_log_softmax(const armsdk_rows *rows, armsdk_operands operands);

/* Operands: variance (or with `root`, deviation), mean, input. The variance is stored last. */
void armsdk_variance(const armsdk_rows *rows, armsdk_operands operands, double correction,
                     bool root);

/* Operands: output, mean, 1 / deviation, input, weight, bias. The output is stored last. */
void armsdk_normalize(const armsdk_rows *rows, armsdk_operands operands, double epsilon);

typedef struct {
    int32_t count; /* How many elements to pick from each row. */
    int32_t value_stride;
    int32_t index_stride;
    bool largest;
    bool nan_first; /* NaN is picked first even among the smallest, as by min and argmin. */
} armsdk_selection;

/* Picks the largest or smallest elements in order; of equal ones, the earliest. Takes `count`
 * passes, and no memory. Operands: values, indices, input. The indices are stored last. */
void armsdk_select(const armsdk_rows *rows, armsdk_operands operands,
                   const armsdk_selection *selection);

/* The same in one pass, for float32 rows of one axis. */
void armsdk_select_floats(const armsdk_rows *rows, armsdk_operands operands,
                          const armsdk_selection *selection);

/* beta * bias + alpha * the dot product, in float32 with a sum in double. A row has one axis at
 * most. Operands: output, left, right, bias. */
void armsdk_dot(const armsdk_rows *rows, armsdk_operands operands, double alpha, double beta);

#endif
