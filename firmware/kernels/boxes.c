/* Only the stored scores are all read. All else is done for the candidates that pass. */
#include "armsdk_boxes.h"

#include <math.h>
#include <string.h>

#if defined(__ARM_FEATURE_MVE) && (__ARM_FEATURE_MVE & 1)
#include <arm_mve.h>
#define HAS_HELIUM
#endif

#define SCAN(type, bound)                                                                          \
    for (const type *values = (const type *)tensor + start; i < count; i++) {                      \
        if (values[i * step] >= (bound)) {                                                         \
            break;                                                                                 \
        }                                                                                          \
    }                                                                                              \
    return i

typedef struct {
    const armsdk_detector *detector;
    const void *const *tensors;
    armsdk_candidate *best; /* In order. */
    int32_t count;
    int32_t least; /* The level's own, for integers. */
} search;

/* The first from `i` on that reaches the level's least, or `count`. */
static int32_t next_high(const search *s, const armsdk_level *level, const armsdk_field *field,
                         int32_t start, int32_t step, int32_t i, int32_t count) {
    const void *const tensor = s->tensors[field->source];
    const int32_t least = s->least;
    switch (field->dtype) {
    case ARMSDK_INT8:
#ifdef HAS_HELIUM
        if (step * 15 <= UINT8_MAX && least >= INT8_MIN && least <= INT8_MAX) {
            const uint8x16_t places = vmulq_n_u8(vidupq_n_u8(0, 1), (uint8_t)step);
            const int8_t *from = (const int8_t *)tensor + start + i * step;
            for (; i + 16 <= count; i += 16, from += 16 * step) {
                const int8x16_t codes =
                    step == 1 ? vldrbq_s8(from) : vldrbq_gather_offset_s8(from, places);
                if (vcmpgeq_n_s8(codes, (int8_t)least)) {
                    break;
                }
            }
        }
#endif
        SCAN(int8_t, least);
    case ARMSDK_INT16:
#ifdef HAS_HELIUM
        if (step * 7 <= UINT16_MAX && least >= INT16_MIN && least <= INT16_MAX) {
            const uint16x8_t places = vmulq_n_u16(vidupq_n_u16(0, 1), (uint16_t)step);
            const int16_t *from = (const int16_t *)tensor + start + i * step;
            for (; i + 8 <= count; i += 8, from += 8 * step) {
                const int16x8_t codes =
                    step == 1 ? vldrhq_s16(from) : vldrhq_gather_shifted_offset_s16(from, places);
                if (vcmpgeq_n_s16(codes, (int16_t)least)) {
                    break;
                }
            }
        }
#endif
        SCAN(int16_t, least);
    case ARMSDK_UINT8:
        SCAN(uint8_t, least);
    default:
        SCAN(float, (float)level->least);
    }
}

/* It goes through float32, as the model's own output would. */
static double value_of(const search *s, const armsdk_field *field, int32_t index, int32_t more) {
    const void *const tensor = s->tensors[field->source];
    const int32_t at = field->start + index * field->step + more;
    const float stored = field->dtype == ARMSDK_INT8    ? ((const int8_t *)tensor)[at]
                         : field->dtype == ARMSDK_INT16 ? ((const int16_t *)tensor)[at]
                         : field->dtype == ARMSDK_UINT8 ? ((const uint8_t *)tensor)[at]
                                                        : ((const float *)tensor)[at];
    return (float)(stored * field->gain + field->shift);
}

static double bent(armsdk_curve curve, double x) {
    if (curve == ARMSDK_LINEAR || curve == ARMSDK_EXPONENTIAL) {
        return curve == ARMSDK_LINEAR ? x : exp(x < 20 ? x : 20);
    }
    const double sigmoid = 1 / (1 + exp(-x));
    return curve == ARMSDK_SIGMOID ? sigmoid : 4 * sigmoid * sigmoid;
}

static bool precedes(armsdk_candidate a, armsdk_candidate b) {
    return a.score > b.score || (a.score == b.score && a.number < b.number);
}

static void offer(search *s, const armsdk_level *level, int32_t first, int32_t index,
                  int32_t label) {
    const armsdk_detector *const detector = s->detector;
    const double own = value_of(s, &level->score, index, label * level->class_step);
    double score = bent(detector->score_curve, own);
    if (detector->has_presence) {
        const double presence =
            bent(detector->score_curve, value_of(s, &level->presence, index, 0));
        score = presence > detector->least_presence ? score * presence : 0;
    }
    const armsdk_candidate candidate = {(float)(detector->takes_root ? sqrt(score) : score),
                                        (uint32_t)((first + index) * detector->classes + label)};
    const bool is_full = s->count == detector->most_candidates;
    if (!(candidate.score > detector->threshold) ||
        (is_full && !precedes(candidate, s->best[s->count - 1]))) {
        return;
    }
    int32_t place = is_full ? s->count - 1 : s->count++;
    for (; place > 0 && precedes(candidate, s->best[place - 1]); place--) {
        s->best[place] = s->best[place - 1];
    }
    s->best[place] = candidate;
}

static int32_t best_class(const search *s, const armsdk_level *level, int32_t index) {
    int32_t best = 0;
    double highest = -INFINITY;
    for (int32_t label = 0; label < s->detector->classes; label++) {
        const double score = value_of(s, &level->score, index, label * level->class_step);
        best = score > highest ? label : best;
        highest = score > highest ? score : highest;
    }
    return best;
}

/* `first` is the number of the level's first candidate. */
static void scan(search *s, const armsdk_level *level, int32_t first) {
    const armsdk_detector *const detector = s->detector;
    const armsdk_field *const gate = detector->has_presence ? &level->presence : &level->score;
    const int32_t classes = detector->has_presence ? 1 : detector->classes;
    const bool is_by_candidate = classes >= 16 && level->class_step < gate->step;
    const int32_t rows = is_by_candidate ? level->count : classes;
    const int32_t count = is_by_candidate ? classes : level->count;
    const int32_t row_step = is_by_candidate ? gate->step : level->class_step;
    const int32_t step = is_by_candidate ? level->class_step : gate->step;
    s->least = (int32_t)fmin(fmax(level->least, -65536), 65536);
    for (int32_t row = 0; row < rows; row++) {
        const int32_t start = gate->start + row * row_step;
        for (int32_t i = 0; (i = next_high(s, level, gate, start, step, i, count)) < count; i++) {
            const int32_t index = is_by_candidate ? row : i, label = is_by_candidate ? i : row;
            const int32_t best = detector->takes_all_classes ? label : best_class(s, level, index);
            if (best == label || detector->has_presence) {
                offer(s, level, first, index, best);
            }
        }
    }
}

static void decode(const search *s, int32_t index, float box[4]) {
    const armsdk_detector *const detector = s->detector;
    const armsdk_level *level = detector->levels;
    for (; index >= level->count; level++) {
        index -= level->count;
    }
    for (int axis = 0; axis < 2; axis++) {
        double centre = level->origin[axis], size = level->size[axis], reach = size;
        if (level->priors) {
            centre = level->priors[4 * index + axis];
            reach = size = level->priors[4 * index + 2 + axis];
        } else if (level->columns) {
            const int32_t cell = level->first_cell + index;
            reach = level->cell[axis];
            centre += reach * (axis ? cell / level->columns : cell % level->columns);
        }
        if (!detector->has_cells) {
            const double near = value_of(s, &level->box[axis], index, 0);
            const double far = value_of(s, &level->box[axis + 2], index, 0);
            if (detector->has_corners) {
                box[axis] = (float)((near < far ? near : far) * size);
                box[axis + 2] = (float)((near < far ? far : near) * size);
                continue;
            }
            centre += bent(detector->centre_curve, near) * detector->gains[axis] * reach;
            size *= fabs(bent(detector->size_curve, far * detector->gains[axis + 2]));
        }
        box[axis] = (float)(centre - size / 2);
        box[axis + 2] = (float)(centre + size / 2);
    }
}

static float shared(const float *a, const float *b, int axis) {
    const float start = a[axis] > b[axis] ? a[axis] : b[axis];
    return (a[axis + 2] < b[axis + 2] ? a[axis + 2] : b[axis + 2]) - start;
}

/* Cells that touch grow into one box. */
static bool absorbs(const armsdk_detector *detector, float *kept, const float *box) {
    const float across = shared(kept, box, 0), down = shared(kept, box, 1);
    const float width = box[2] - box[0], height = box[3] - box[1];
    if (!detector->has_cells) {
        const float both = across * down,
                    sum = width * height + (kept[2] - kept[0]) * (kept[3] - kept[1]);
        return across > 0 && down > 0 && both > detector->overlap * (sum - both);
    }
    if (across < -width / 2 || down < -height / 2) {
        return false;
    }
    for (int axis = 0; axis < 2; axis++) {
        kept[axis] = fminf(kept[axis], box[axis]);
        kept[axis + 2] = fmaxf(kept[axis + 2], box[axis + 2]);
    }
    return true;
}

static int32_t suppress(const search *s, float (*boxes)[ARMSDK_BOX_FIELDS]) {
    const armsdk_detector *const detector = s->detector;
    const uint32_t classes = (uint32_t)detector->classes;
    int32_t count = 0;
    for (int32_t i = 0; i < s->count && count < detector->most; i++) {
        float box[ARMSDK_BOX_FIELDS];
        decode(s, (int32_t)(s->best[i].number / classes), box);
        box[4] = s->best[i].score;
        box[5] = (float)((int32_t)(s->best[i].number % classes) + detector->first_class);
        int32_t kept = 0, in_class = 0;
        for (; kept < count; kept++) {
            const bool is_alike = boxes[kept][5] == box[5];
            in_class += is_alike;
            if ((is_alike || detector->across_classes) && absorbs(detector, boxes[kept], box)) {
                break;
            }
        }
        if (kept == count && in_class < detector->most_in_class) {
            memcpy(boxes[count++], box, sizeof box);
        }
    }
    return count;
}

int32_t armsdk_find_boxes(const armsdk_detector *detector, float (*boxes)[ARMSDK_BOX_FIELDS],
                          const void *const tensors[], armsdk_candidate *scratch) {
    search s = {detector, tensors, scratch, 0, 0};
    for (int32_t i = 0, first = 0; i < detector->level_count;
         first += detector->levels[i++].count) {
        scan(&s, &detector->levels[i], first);
    }
    memset(boxes, 0, (size_t)detector->most * sizeof *boxes);
    const int32_t count = suppress(&s, boxes);
    for (int32_t i = 0; i < count; i++) {
        for (int side = 0; side < 4; side++) {
            const double *const terms = detector->to_frame[side % 2];
            const double limit = detector->limits[side % 2],
                         x = boxes[i][side] * terms[0] + terms[1];
            boxes[i][side] = (float)(limit == 0 ? x : x < 0 ? 0 : x > limit ? limit : x);
        }
    }
    return count;
}
