#include "window.h"

#include <math.h>

enum { OUTPUT, INPUT, WEIGHT, INDICES = WEIGHT, BIAS, AXES = 3 };

/* Steps through the positions below `end`. Returns false after the last. */
static bool advance(int32_t *position, const int32_t *end) {
    for (int axis = AXES - 1; axis >= 0; axis--) {
        if (++position[axis] < end[axis]) {
            return true;
        }
        position[axis] = 0;
    }
    return false;
}

typedef struct {
    const armsdk_window *window;
    armsdk_cursor plane;
    int32_t position[AXES];
} site;

static bool first_site(site *here, const armsdk_window *window, armsdk_operands operands) {
    here->window = window;
    here->position[0] = here->position[1] = here->position[2] = 0;
    return armsdk_begin(&here->plane, &window->planes, operands);
}

static bool next_site(site *here) {
    const armsdk_window_axis *axes = here->window->axes;
    const int32_t end[AXES] = {axes[0].out_length, axes[1].out_length, axes[2].out_length};
    return advance(here->position, end) || armsdk_next(&here->plane);
}

static const void *locate(const site *here, int operand, const int32_t *position) {
    int32_t offset = 0;
    for (int axis = 0; axis < AXES; axis++) {
        offset += position[axis] * here->window->axes[axis].strides[operand];
    }
    return armsdk_offset(here->plane.at[operand], offset);
}

static armsdk_value load_input(const site *here, const int32_t *position) {
    return armsdk_load_at(locate(here, INPUT, position), here->window->planes.dtypes[INPUT]);
}

static void store(const site *here, int operand, armsdk_value value) {
    const uint8_t dtype = here->window->planes.dtypes[operand];
    armsdk_store_at(locate(here, operand, here->position), dtype, value);
}

/* Finds the input under one tap of the window. Returns false if there is none. */
static bool find_source(const site *here, const int32_t *tap, bool transposed, int32_t *source) {
    for (int i = 0; i < AXES; i++) {
        const armsdk_window_axis *axis = &here->window->axes[i];
        const int32_t reach = tap[i] * axis->dilation - axis->padding;
        if (!transposed) {
            source[i] = here->position[i] * axis->step + reach;
        } else if ((here->position[i] - reach) % axis->step == 0) {
            source[i] = (here->position[i] - reach) / axis->step;
        } else {
            return false;
        }
        if (source[i] < 0 || source[i] >= axis->in_length) {
            return false;
        }
    }
    return true;
}

void armsdk_convolve(const armsdk_window *window, armsdk_operands operands,
                     const armsdk_filter *filter) {
    const int32_t taps[AXES] = {window->axes[0].taps, window->axes[1].taps, window->axes[2].taps};
    site here;
    for (bool more = first_site(&here, window, operands); more; more = next_site(&here)) {
        double sum = armsdk_load(&here.plane, BIAS).real;
        int32_t tap[AXES] = {0};
        int32_t source[AXES];
        do {
            if (!find_source(&here, tap, filter->transposed, source)) {
                continue;
            }
            const void *inputs = locate(&here, INPUT, source);
            const void *weights = locate(&here, WEIGHT, tap);
            for (int32_t channel = 0; channel < filter->channels; channel++) {
                const float *input = armsdk_offset(inputs, channel * filter->in_stride);
                const float *weight = armsdk_offset(weights, channel * filter->weight_stride);
                sum += (double)*input * (double)*weight;
            }
        } while (advance(tap, taps));
        store(&here, OUTPUT, (armsdk_value){.real = sum});
    }
}

/* Finds the inputs that one output pools along an axis. Returns their count with padding. */
static int32_t find_span(const armsdk_window_axis *axis, int32_t position, int32_t *first,
                         int32_t *count) {
    int32_t start = position * axis->step - axis->padding;
    int32_t end = start + axis->taps;
    if (axis->taps == 0) {
        const int64_t scaled = (int64_t)position * axis->in_length;
        start = (int32_t)(scaled / axis->out_length);
        end = (int32_t)((scaled + axis->in_length + axis->out_length - 1) / axis->out_length);
    }
    if (end > axis->in_length + axis->padding) {
        end = axis->in_length + axis->padding;
    }
    *first = start < 0 ? 0 : start;
    *count = (end < axis->in_length ? end : axis->in_length) - *first;
    return end - start;
}

void armsdk_max_pool(const armsdk_window *window, armsdk_operands operands) {
    const armsdk_window_axis *axes = window->axes;
    const uint8_t dtype = window->planes.dtypes[INPUT];
    const bool real = armsdk_is_real(dtype);
    site here;
    for (bool more = first_site(&here, window, operands); more; more = next_site(&here)) {
        armsdk_value best = {.real = -INFINITY};
        armsdk_value index = {.integer = -1};
        int32_t tap[AXES] = {0};
        int32_t taps[AXES] = {axes[0].taps, axes[1].taps, axes[2].taps};
        int32_t first[AXES] = {0};
        int32_t source[AXES];
        const bool adaptive = taps[AXES - 1] == 0;
        for (int i = 0; adaptive && i < AXES; i++) {
            find_span(&axes[i], here.position[i], &first[i], &taps[i]);
        }
        do {
            for (int i = 0; i < AXES; i++) {
                source[i] = first[i] + tap[i];
            }
            if (!adaptive && !find_source(&here, tap, false, source)) {
                continue;
            }
            const armsdk_value value = load_input(&here, source);
            /* PyTorch takes the first of equal numbers, but the last NaN. */
            if (index.integer < 0 || armsdk_greater(value, best, dtype) ||
                (real && isnan(value.real))) {
                best = value;
                index.integer =
                    (source[0] * axes[1].in_length + source[1]) * axes[2].in_length + source[2];
            }
        } while (advance(tap, taps));
        store(&here, INDICES, index);
        store(&here, OUTPUT, best);
    }
}

void armsdk_average_pool(const armsdk_window *window, armsdk_operands operands, bool count_padding,
                         int32_t divisor) {
    site here;
    for (bool more = first_site(&here, window, operands); more; more = next_site(&here)) {
        int32_t first[AXES];
        int32_t count[AXES];
        int32_t tap[AXES] = {0};
        double size = 1;
        double sum = 0;
        bool reading = true;
        for (int i = 0; i < AXES; i++) {
            const int32_t padded =
                find_span(&window->axes[i], here.position[i], &first[i], &count[i]);
            size *= count_padding ? padded : count[i];
            reading = reading && count[i] > 0;
        }
        for (; reading; reading = advance(tap, count)) {
            const int32_t source[AXES] = {first[0] + tap[0], first[1] + tap[1], first[2] + tap[2]};
            sum += load_input(&here, source).real;
        }
        store(&here, OUTPUT, (armsdk_value){.real = sum / (divisor ? divisor : size)});
    }
}

void armsdk_interpolate(const armsdk_window *window, armsdk_operands operands,
                        const armsdk_sampling *sampling) {
    const int32_t taps[AXES] = {window->axes[0].taps, window->axes[1].taps, window->axes[2].taps};
    site here;
    for (bool more = first_site(&here, window, operands); more; more = next_site(&here)) {
        int32_t tap[AXES] = {0};
        double sum = 0;
        do {
            int32_t source[AXES];
            double weight = 1;
            for (int i = 0; i < AXES; i++) {
                const int32_t last = window->axes[i].in_length - 1;
                const double at = here.position[i] * sampling->scale[i] + sampling->shift[i];
                const double inside = fmin(fmax(at, 0), last);
                const int32_t below = (int32_t)inside;
                source[i] = below < last ? below + tap[i] : last;
                weight *= tap[i] ? inside - below : 1 - (inside - below);
            }
            sum += weight * load_input(&here, source).real;
        } while (advance(tap, taps));
        store(&here, OUTPUT, (armsdk_value){.real = sum});
    }
}
