/* Keeps the indices of the best elements so far in order, so most take a single comparison. */
#include "rows.h"

static bool displaces(float later, float earlier, const armsdk_selection *how) {
    if (isnan(later) || isnan(earlier)) {
        const bool nan_wins = how->largest || how->nan_first;
        return !isnan(later) != !isnan(earlier) && !isnan(later) != nan_wins;
    }
    return how->largest ? later > earlier : later < earlier;
}

static void select_row(const armsdk_cursor *row, int32_t length, int32_t stride,
                       const armsdk_selection *how) {
    enum { VALUES, INDICES, INPUT };
    const float *in = row->at[INPUT];
    int64_t *indices = (int64_t *)row->at[INDICES];
    const int32_t step = how->index_stride / (int32_t)sizeof *indices;
    const float sign = how->largest ? 1.0f : -1.0f;
    float bar = NAN; /* What an element must beat. Until the list is full, nothing is below it. */
    int32_t held = 0;
    for (int32_t i = 0; i < length; i++) {
        const float value = in[i * stride];
        if (sign * value <= bar) {
            continue;
        }
        int32_t rank = held;
        for (; rank > 0 && displaces(value, in[indices[(rank - 1) * step] * stride], how); rank--) {
            if (rank < how->count) {
                indices[rank * step] = indices[(rank - 1) * step];
            }
        }
        if (rank < how->count) {
            indices[rank * step] = i;
            held += held < how->count;
        }
        if (held == how->count) {
            bar = sign * in[indices[(held - 1) * step] * stride];
        }
    }
    for (int32_t rank = 0; rank < held && row->at[VALUES] != row->at[INDICES]; rank++) {
        float *value = (float *)armsdk_offset(row->at[VALUES], rank * how->value_stride);
        *value = in[indices[rank * step] * stride];
    }
}

void armsdk_select_floats(const armsdk_rows *rows, armsdk_operands operands,
                          const armsdk_selection *selection) {
    const int32_t bytes = rows->inner.axis_count ? rows->inner.axes[3] : 0;
    armsdk_cursor row;
    ARMSDK_FOR_EACH(row, &rows->outer, operands) {
        select_row(&row, rows->length, bytes / (int32_t)sizeof(float), selection);
    }
}
