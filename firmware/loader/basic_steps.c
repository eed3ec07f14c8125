/* The kernels that every loader has: copies, conversions and the check of indices. */
#include <stddef.h>
#include <string.h>

#include "armsdk_loader.h"
#include "quantize.h"

enum { COPY = 1, QUANTIZE, DEQUANTIZE, CAST, LIMIT, END };

static bool accepts_copy(const armsdk_step *step) {
    return armsdk_has_operands(step, 2) && step->units[0] == step->units[1];
}

static armsdk_status copy(const armsdk_step *step) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, &step->rows.outer, step->at) {
        memmove((void *)cursor.at[0], cursor.at[1], step->units[0]);
    }
    return ARMSDK_OK;
}

/* The numbers of a conversion. Both of its operands are one point. */
typedef struct {
    armsdk_quantization grid;
    armsdk_transposition shape;
} conversion;

static conversion conversion_of(const armsdk_step *step) {
    conversion found;
    memcpy(&found, step->numbers, sizeof found);
    return found;
}

static bool accepts_conversion(const armsdk_step *step, int codes) {
    const conversion c = conversion_of(step);
    const uint64_t rows = (uint64_t)c.shape.batches * c.shape.rows;
    const uint64_t count = rows >> 32 ? 0 : rows * c.shape.columns;
    const uint8_t dtype = c.shape.code_size == 1 ? ARMSDK_INT8 : ARMSDK_INT16;
    return armsdk_has_operands(step, 2) && c.shape.code_size - 1 < 2 && count - 1 < UINT32_MAX &&
           armsdk_dtype_of(step, codes) == dtype &&
           armsdk_dtype_of(step, !codes) == ARMSDK_FLOAT32 &&
           step->units[codes] == count * c.shape.code_size && step->units[!codes] == count * 4 &&
           (uint32_t)c.grid.zero_point + 0x10000u < 0x20000u;
}

static bool accepts_quantize(const armsdk_step *step) {
    return accepts_conversion(step, 0);
}

static bool accepts_dequantize(const armsdk_step *step) {
    return accepts_conversion(step, 1);
}

static armsdk_status quantize(const armsdk_step *step) {
    const conversion c = conversion_of(step);
    void *const out = (void *)step->at[0];
    if (c.shape.rows > 1) {
        armsdk_quantize_transposed(&c.grid, out, step->at[1], &c.shape);
    } else if (c.shape.code_size == 1) {
        armsdk_quantize_int8(&c.grid, out, step->at[1], step->units[0]);
    } else {
        armsdk_quantize_int16(&c.grid, out, step->at[1], step->units[0] / 2);
    }
    return ARMSDK_OK;
}

static armsdk_status dequantize(const armsdk_step *step) {
    const conversion c = conversion_of(step);
    armsdk_dequantize_transposed(&c.grid, (float *)step->at[0], step->at[1], &c.shape);
    return ARMSDK_OK;
}

static bool accepts_cast(const armsdk_step *step) {
    return armsdk_has_operands(step, 2) && !armsdk_is_real(armsdk_dtype_of(step, 0)) &&
           !armsdk_is_real(armsdk_dtype_of(step, 1));
}

static armsdk_status cast(const armsdk_step *step) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, &step->rows.outer, step->at) {
        armsdk_store(&cursor, 0, armsdk_load(&cursor, 1));
    }
    return ARMSDK_OK;
}

static bool accepts_limit(const armsdk_step *step) {
    return armsdk_has_operands(step, 1) && !armsdk_is_real(armsdk_dtype_of(step, 0));
}

static armsdk_status limit(const armsdk_step *step) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, &step->rows.outer, step->at) {
        const int64_t value = armsdk_load(&cursor, 0).integer;
        if (value < (int32_t)step->numbers[0] || value > (int32_t)step->numbers[1]) {
            return ARMSDK_ERROR_KERNEL;
        }
    }
    return ARMSDK_OK;
}

const armsdk_step_kernel *armsdk_basic_kernel(uint32_t number) {
    static const armsdk_step_kernel kernels[END - COPY] = {
        {1, 0, accepts_copy, copy},
        {1, 8, accepts_quantize, quantize},
        {1, 8, accepts_dequantize, dequantize},
        {1, 0, accepts_cast, cast},
        {0, 2, accepts_limit, limit},
    };
    return number - COPY < END - COPY ? &kernels[number - COPY] : NULL;
}
