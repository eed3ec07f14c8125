/* What a generated project tells its main about the image. */
#ifndef ARMSDK_IMAGE_H
#define ARMSDK_IMAGE_H

#include "armsdk/model.h"

extern const armsdk_model *const armsdk_image_methods[];
extern const uint32_t armsdk_image_method_count;

/* The SHA-256 of the project's sources, weights and settings. */
extern const uint8_t armsdk_image_hash[32];

#endif
