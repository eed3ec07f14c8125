/* Applies a formula to every element, or folds it along rows. Each model generates the formulas
 * that it uses, so only their part of libm is linked. Operands: the output, then the inputs. */
#ifndef ARMSDK_KERNELS_MAP_H
#define ARMSDK_KERNELS_MAP_H

#include "walk.h"

/* Sets values[0] from the inputs after it. Returns false if they have no result. */
typedef bool (*armsdk_formula)(armsdk_value *values);

/* The value after the last input counts the elements from 0. */
armsdk_status armsdk_map(const armsdk_walk *walk, armsdk_operands operands, armsdk_formula formula);

typedef struct {
    armsdk_value first;  /* values[0] at the start of each row. */
    armsdk_formula step; /* Takes in one element. */
    double divisor;      /* If not zero, divides the real result of the row. */
    bool cumulative;     /* Stores after every element. */
} armsdk_fold;

void armsdk_reduce(const armsdk_rows *rows, armsdk_operands operands, const armsdk_fold *fold);

#endif
