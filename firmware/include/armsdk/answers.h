/* What detectors and classifiers answer. */
#ifndef ARMSDK_ANSWERS_H
#define ARMSDK_ANSWERS_H

#include "armsdk/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In pixels of the camera's frame, or without a camera of the model's input. */
typedef struct {
    float left, top, right, bottom;
    float score;
    uint32_t label;
} armsdk_box;

typedef struct {
    uint32_t label;
    float score; /* The model's real output, which may be a logit. */
} armsdk_class;

/* Writes the k highest of a tensor's scores, best first, and gives how many it wrote. Of equal
 * scores the first wins. It writes none unless they are float32, int8, uint8 or int16. */
uint32_t armsdk_top_k(const armsdk_tensor *scores, armsdk_class *best, uint32_t k);

#ifdef __cplusplus
}
#endif

#endif
