/* Reads or writes a table at positions that index tensors give. */
#ifndef ARMSDK_KERNELS_INDEX_H
#define ARMSDK_KERNELS_INDEX_H

#include "walk.h"

typedef enum { ARMSDK_GATHER, ARMSDK_SCATTER, ARMSDK_SCATTER_ADD } armsdk_index_mode;

typedef struct {
    armsdk_index_mode mode;
    bool from_end;       /* Negative indices count from the end. */
    uint32_t size;       /* The bytes to move at each step, unless adding. */
    const int32_t *axes; /* For each index: the length of its axis, and the stride in bytes. */
} armsdk_indexing;

/* Operands: the dense tensor, the table, then the indices. Stops at an index out of range. */
armsdk_status armsdk_index(const armsdk_walk *walk, armsdk_operands operands,
                           const armsdk_indexing *indexing);

#endif
