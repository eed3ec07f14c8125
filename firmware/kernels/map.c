#include "map.h"

static bool apply(const armsdk_cursor *cursor, armsdk_formula formula, armsdk_value *values) {
    for (int i = 1; i < cursor->walk->operand_count; i++) {
        values[i] = armsdk_load(cursor, i);
    }
    return formula(values);
}

armsdk_status armsdk_map(const armsdk_walk *walk, armsdk_operands operands,
                         armsdk_formula formula) {
    armsdk_value values[ARMSDK_MAX_OPERANDS + 1];
    armsdk_cursor cursor;
    values[walk->operand_count].integer = 0;
    ARMSDK_FOR_EACH(cursor, walk, operands) {
        if (!apply(&cursor, formula, values)) {
            return ARMSDK_ERROR_KERNEL;
        }
        armsdk_store(&cursor, 0, values[0]);
        values[walk->operand_count].integer++;
    }
    return ARMSDK_OK;
}

void armsdk_reduce(const armsdk_rows *rows, armsdk_operands operands, const armsdk_fold *fold) {
    armsdk_value values[ARMSDK_MAX_OPERANDS];
    armsdk_cursor row;
    armsdk_cursor element;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        values[0] = fold->first;
        ARMSDK_FOR_EACH(element, &rows->inner, row.at) {
            apply(&element, fold->step, values);
            if (fold->cumulative) {
                armsdk_store(&element, 0, values[0]);
            }
        }
        if (fold->divisor != 0) {
            values[0].real /= fold->divisor;
        }
        if (!fold->cumulative) {
            armsdk_store(&row, 0, values[0]);
        }
    }
}
