/* The loader's kernels for sums, products and extremes of real numbers. */
#include <stddef.h>

#include "arithmetic.h"
#include "armsdk_loader.h"
#include "rows.h"

enum { FORMULA = 16, FOLD, PICK, END };
enum { SAME, ADD, SUBTRACT, FROM, TIMES, OVER, LARGER, SMALLER, CLAMP, RELU, SIZE, CHOICE, COUNT };

bool armsdk_accepts_formula(const armsdk_step *step) {
    const uint32_t count = step->rows.outer.operand_count;
    return count >= 2 && count <= 4 && armsdk_is_real(armsdk_dtype_of(step, 0));
}

armsdk_status armsdk_apply_formula(const armsdk_step *step, armsdk_real_formula formula) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, &step->rows.outer, step->at) {
        double x[3] = {0};
        for (int i = 1; i < step->rows.outer.operand_count; i++) {
            const armsdk_value value = armsdk_load(&cursor, i);
            x[i - 1] =
                armsdk_is_real(armsdk_dtype_of(step, i)) ? value.real : (double)value.integer;
        }
        armsdk_store_real(&cursor, 0, formula(x[0], x[1], x[2], step->numbers[0]));
    }
    return ARMSDK_OK;
}

static double compute(double a, double b, double c, uint32_t which) {
    switch (which) {
    case ADD:
        return a + c * b;
    case SUBTRACT:
        return a - c * b;
    case FROM:
        return b - c * a;
    case TIMES:
        return a * b;
    case OVER:
        return a / b;
    case LARGER:
        return armsdk_maximum(a, b);
    case SMALLER:
        return armsdk_minimum(a, b);
    case CLAMP:
        return armsdk_minimum(armsdk_maximum(a, b), c);
    case RELU:
        return a < 0 ? 0 : a;
    case SIZE:
        return fabs(a);
    case CHOICE:
        return a != 0 ? b : c;
    default:
        return a;
    }
}

static bool accepts_formula(const armsdk_step *step) {
    return armsdk_accepts_formula(step) && step->numbers[0] < COUNT;
}

static armsdk_status formula(const armsdk_step *step) {
    return armsdk_apply_formula(step, compute);
}

static bool accepts_fold(const armsdk_step *step) {
    const uint32_t which = step->numbers[0];
    return armsdk_has_operands(step, 2) && armsdk_is_real(armsdk_dtype_of(step, 0)) &&
           armsdk_is_real(armsdk_dtype_of(step, 1)) &&
           (which == ADD || which == LARGER || which == SMALLER);
}

/* Its numbers are the formula, and a divisor or 0. */
static armsdk_status fold(const armsdk_step *step) {
    const uint32_t which = step->numbers[0], divisor = step->numbers[1];
    armsdk_cursor row, element;
    ARMSDK_FOR_EACH(row, &step->rows.outer, step->at) {
        double total = which == ADD ? 0 : which == LARGER ? -INFINITY : INFINITY;
        ARMSDK_FOR_EACH(element, &step->rows.inner, row.at) {
            total = compute(total, armsdk_load(&element, 1).real, 1, which);
        }
        armsdk_store_real(&row, 0, divisor ? total / divisor : total);
    }
    return ARMSDK_OK;
}

static bool accepts_pick(const armsdk_step *step) {
    return armsdk_has_operands(step, 3) && armsdk_dtype_of(step, 1) == ARMSDK_INT64;
}

/* Each row's largest or smallest element, and its index. */
static armsdk_status pick(const armsdk_step *step) {
    const armsdk_selection one = {.count = 1, .largest = step->numbers[0], .nan_first = true};
    armsdk_select(&step->rows, step->at, &one);
    return ARMSDK_OK;
}

const armsdk_step_kernel *armsdk_arithmetic_kernel(uint32_t number) {
    static const armsdk_step_kernel kernels[END - FORMULA] = {
        {1, 1, accepts_formula, formula},
        {1, 2, accepts_fold, fold},
        {2, 1, accepts_pick, pick},
    };
    return number - FORMULA < END - FORMULA ? &kernels[number - FORMULA] : NULL;
}
