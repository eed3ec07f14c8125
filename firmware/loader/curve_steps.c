/* The loader's kernels that need the C library's mathematics. */
#include <stddef.h>

#include "armsdk_loader.h"
#include "fast.h"
#include "rows.h"

enum { CURVE = 32, SOFTMAX, FAST_SOFTMAX, END };
enum { EXP, LOG, ROOT, INVERSE_ROOT, TANH, SIGMOID, SILU, POWER, COUNT };

static double compute(double a, double b, double c, uint32_t which) {
    (void)c;
    switch (which) {
    case EXP:
        return exp(a);
    case LOG:
        return log(a);
    case ROOT:
        return sqrt(a);
    case INVERSE_ROOT:
        return 1 / sqrt(a);
    case TANH:
        return tanh(a);
    case POWER:
        return pow(a, b);
    default:
        return (which == SILU ? a : 1) / (1 + exp(-a));
    }
}

static bool accepts_curve(const armsdk_step *step) {
    return armsdk_accepts_formula(step) && step->numbers[0] < COUNT;
}

static armsdk_status curve(const armsdk_step *step) {
    return armsdk_apply_formula(step, compute);
}

static bool accepts_softmax(const armsdk_step *step) {
    return armsdk_has_operands(step, 2) && armsdk_dtype_of(step, 0) == ARMSDK_FLOAT32 &&
           armsdk_dtype_of(step, 1) == ARMSDK_FLOAT32;
}

/* Its number says whether it gives the logarithm. */
static armsdk_status softmax(const armsdk_step *step) {
    (step->numbers[0] ? armsdk_log_softmax : armsdk_softmax)(&step->rows, step->at);
    return ARMSDK_OK;
}

/* Each operand is one point, and a second number is the length of a row. */
static bool accepts_fast_softmax(const armsdk_step *step) {
    return accepts_softmax(step) && step->units[0] == step->units[1] &&
           step->numbers[1] - 1 < step->units[0] / 4;
}

static armsdk_status fast_softmax(const armsdk_step *step) {
    const int32_t length = (int32_t)step->numbers[1], rows = (int32_t)step->units[0] / 4 / length;
    (step->numbers[0] ? armsdk_fast_log_softmax : armsdk_fast_softmax)((float *)step->at[0],
                                                                       step->at[1], rows, length);
    return ARMSDK_OK;
}

const armsdk_step_kernel *armsdk_curve_kernel(uint32_t number) {
    static const armsdk_step_kernel kernels[END - CURVE] = {
        {1, 1, accepts_curve, curve},
        {1, 1, accepts_softmax, softmax},
        {1, 2, accepts_fast_softmax, fast_softmax},
    };
    return number - CURVE < END - CURVE ? &kernels[number - CURVE] : NULL;
}
