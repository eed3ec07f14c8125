#include "rows.h"

#include <math.h>

/* Returns the sum of exp(x - largest) over a row of operand 1. */
static double sum_exponentials(const armsdk_rows *rows, const armsdk_cursor *row, double *largest) {
    armsdk_cursor element;
    double sum = 0;
    *largest = -INFINITY;
    ARMSDK_FOR_EACH(element, &rows->inner, row->at) {
        *largest = fmax(*largest, armsdk_load(&element, 1).real);
    }
    ARMSDK_FOR_EACH(element, &rows->inner, row->at) {
        sum += exp(armsdk_load(&element, 1).real - *largest);
    }
    return sum;
}

void armsdk_softmax(const armsdk_rows *rows, armsdk_operands operands) {
    armsdk_cursor row;
    armsdk_cursor element;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        double largest;
        const double sum = sum_exponentials(rows, &row, &largest);
        ARMSDK_FOR_EACH(element, &rows->inner, row.at) {
            armsdk_store_real(&element, 0, exp(armsdk_load(&element, 1).real - largest) / sum);
        }
    }
}

void armsdk_log_softmax(const armsdk_rows *rows, armsdk_operands operands) {
    armsdk_cursor row;
    armsdk_cursor element;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        double largest;
        const double log_sum = log(sum_exponentials(rows, &row, &largest));
        ARMSDK_FOR_EACH(element, &rows->inner, row.at) {
            armsdk_store_real(&element, 0, armsdk_load(&element, 1).real - largest - log_sum);
        }
    }
}

/* Returns the sum of squared distances from the mean. */
static double spread(const armsdk_rows *rows, const armsdk_cursor *row, int operand, double *mean) {
    armsdk_cursor element;
    double sum = 0;
    double squares = 0;
    ARMSDK_FOR_EACH(element, &rows->inner, row->at) {
        sum += armsdk_load(&element, operand).real;
    }
    *mean = sum / rows->length;
    ARMSDK_FOR_EACH(element, &rows->inner, row->at) {
        const double distance = armsdk_load(&element, operand).real - *mean;
        squares += distance * distance;
    }
    return squares;
}

void armsdk_variance(const armsdk_rows *rows, armsdk_operands operands, double correction,
                     bool root) {
    enum { VARIANCE, MEAN, INPUT };
    armsdk_cursor row;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        double mean;
        const double squares = spread(rows, &row, INPUT, &mean);
        const double variance = squares / fmax(rows->length - correction, 0);
        armsdk_store_real(&row, MEAN, mean);
        armsdk_store_real(&row, VARIANCE, root ? sqrt(variance) : variance);
    }
}

void armsdk_normalize(const armsdk_rows *rows, armsdk_operands operands, double epsilon) {
    enum { OUTPUT, MEAN, FACTOR, INPUT, WEIGHT, BIAS };
    armsdk_cursor row;
    armsdk_cursor element;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        double mean;
        const double factor = 1 / sqrt(spread(rows, &row, INPUT, &mean) / rows->length + epsilon);
        armsdk_store_real(&row, MEAN, mean);
        armsdk_store_real(&row, FACTOR, factor);
        ARMSDK_FOR_EACH(element, &rows->inner, row.at) {
            const double normal = (armsdk_load(&element, INPUT).real - mean) * factor;
            const double scaled = normal * armsdk_load(&element, WEIGHT).real;
            armsdk_store_real(&element, OUTPUT, scaled + armsdk_load(&element, BIAS).real);
        }
    }
}

typedef struct {
    armsdk_value value;
    int32_t index; /* Negative for no element. */
} candidate;

static bool comes_before(candidate a, candidate b, uint8_t dtype, const armsdk_selection *how) {
    if (how->nan_first && armsdk_is_real(dtype) && !isnan(a.value.real) != !isnan(b.value.real)) {
        return isnan(a.value.real);
    }
    if (armsdk_greater(a.value, b.value, dtype)) {
        return how->largest;
    }
    return armsdk_greater(b.value, a.value, dtype) ? !how->largest : a.index < b.index;
}

void armsdk_select(const armsdk_rows *rows, armsdk_operands operands,
                   const armsdk_selection *selection) {
    enum { VALUES, INDICES, INPUT };
    const uint8_t *dtypes = rows->outer.dtypes;
    armsdk_cursor row;
    armsdk_cursor element;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        candidate previous = {.index = -1};
        for (int32_t rank = 0; rank < selection->count; rank++) {
            candidate best = {.index = -1};
            candidate next = {.index = 0};
            ARMSDK_FOR_EACH(element, &rows->inner, row.at) {
                next.value = armsdk_load(&element, INPUT);
                if ((rank == 0 || comes_before(previous, next, dtypes[INPUT], selection)) &&
                    (best.index < 0 || comes_before(next, best, dtypes[INPUT], selection))) {
                    best = next;
                }
                next.index++;
            }
            armsdk_store_at(armsdk_offset(row.at[VALUES], rank * selection->value_stride),
                            dtypes[VALUES], best.value);
            armsdk_store_at(armsdk_offset(row.at[INDICES], rank * selection->index_stride),
                            dtypes[INDICES], (armsdk_value){.integer = best.index});
            previous = best;
        }
    }
}

void armsdk_dot(const armsdk_rows *rows, armsdk_operands operands, double alpha, double beta) {
    enum { OUTPUT, LEFT, RIGHT, BIAS };
    const int32_t left_stride = rows->inner.axis_count ? rows->inner.axes[1 + LEFT] : 0;
    const int32_t right_stride = rows->inner.axis_count ? rows->inner.axes[1 + RIGHT] : 0;
    armsdk_cursor row;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        double sum = 0;
        for (int32_t i = 0; i < rows->length; i++) {
            const float *left = armsdk_offset(row.at[LEFT], i * left_stride);
            const float *right = armsdk_offset(row.at[RIGHT], i * right_stride);
            sum += (double)*left * (double)*right;
        }
        armsdk_store_real(&row, OUTPUT, alpha * sum + beta * armsdk_load(&row, BIAS).real);
    }
}
