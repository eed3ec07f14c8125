/* From a detector's outputs to a list of boxes. armsdk/stages/boxes.py does the same in NumPy. */
#ifndef ARMSDK_KERNELS_BOXES_H
#define ARMSDK_KERNELS_BOXES_H

#include <stdbool.h>
#include <stdint.h>

#include "armsdk/model.h"

typedef enum { ARMSDK_LINEAR, ARMSDK_SIGMOID, ARMSDK_EXPONENTIAL, ARMSDK_SQUARED } armsdk_curve;

/* One number for each candidate, which stands for stored * gain + shift. */
typedef struct {
    uint8_t source; /* Among the tensors. */
    armsdk_dtype dtype;
    int32_t start, step; /* In elements. */
    double gain, shift;
} armsdk_field;

/* Candidates whose numbers lie at even distances. */
typedef struct {
    int32_t count;
    armsdk_field box[4], score, presence;
    int32_t class_step;
    double least;        /* No candidate passes whose stored presence, or else score, is lower. */
    const float *priors; /* A centre and a size for each. Without them, the following give both. */
    int32_t first_cell, columns; /* Of a grid; no columns if all have the same prior. */
    double origin[2], cell[2], size[2];
} armsdk_level;

typedef struct {
    const armsdk_level *levels;
    int32_t level_count, classes, first_class;
    bool has_presence, takes_root, has_corners, has_cells;
    armsdk_curve score_curve, centre_curve, size_curve;
    double gains[4];
    double threshold, least_presence, overlap;
    bool takes_all_classes; /* Not only the best of each candidate. */
    bool across_classes;    /* A box suppresses those of other classes too. */
    int32_t most, most_in_class, most_candidates;
    double to_frame[2][2]; /* For x and y: a gain and a shift. */
    double limits[2];      /* Boxes are cut to these, unless they are 0. */
} armsdk_detector;

enum { ARMSDK_BOX_FIELDS = 6 }; /* Left, top, right, bottom, score and class. */

typedef struct {
    float score;
    uint32_t number; /* Of the candidate, times the classes, plus its class. */
} armsdk_candidate;

/* `scratch` holds `most_candidates`. Gives how many boxes there are; the other rows are zeros. */
int32_t armsdk_find_boxes(const armsdk_detector *detector, float (*boxes)[ARMSDK_BOX_FIELDS],
                          const void *const tensors[], armsdk_candidate *scratch);

#endif
