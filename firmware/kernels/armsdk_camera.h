/* From a camera's frame to a model's input in one pass. armsdk/stages/camera.py makes the tables,
 * and repeats each rounding. It is all inline, so that a model's constants shape the loop. */
#ifndef ARMSDK_KERNELS_CAMERA_H
#define ARMSDK_KERNELS_CAMERA_H

#include <stdbool.h>
#include <string.h>

#include "armsdk/compiler.h"
#include "armsdk_octets.h"

typedef enum { ARMSDK_RGB565, ARMSDK_RGB888, ARMSDK_YUV422, ARMSDK_GREY } armsdk_pixel_format;

/* Eight pixels of a row of the input. The last group repeats its last pixel. */
typedef struct {
    int16_t source[8]; /* The byte of the frame's row at which the left of two pixels starts. */
    int16_t share[8];  /* That of the right one, in 32768ths. */
    int16_t target[8]; /* In 16-bit words, or in bytes if the input has bytes. */
} armsdk_camera_columns;

typedef struct {
    uint16_t source; /* The upper of two rows of the frame. */
    int16_t share;   /* That of the lower one, in 128ths. */
} armsdk_camera_row;

typedef struct {
    armsdk_pixel_format format;
    bool swaps_bytes;
    uint32_t frame_pitch;
    uint32_t channels, element_size;
    uint32_t width, height;
    uint32_t column_pitch, row_pitch, channel_pitch; /* Of the input, in bytes. */
    uint32_t left, top, right, bottom;               /* Outside of this lies the border. */
    uint8_t border;
    const armsdk_camera_columns *columns;
    const armsdk_camera_row *rows;
    /* A channel's level in sixteenths is the sum of these fractions of the frame's channels, and
     * the last number. */
    int16_t colours[3][4];
    /* For each channel, and each 16-bit word of an element: what the 256 levels become. */
    const int16_t *levels;
} armsdk_camera;

/* The channels of one pixel for each lane. In YUV422 a pair of pixels shares its colour. */
ARMSDK_INLINE void armsdk_camera_read(const armsdk_camera *camera, octet to[3], const uint8_t *row,
                                      octet places) {
    const int swap = camera->swaps_bytes;
    if (camera->format == ARMSDK_RGB565) {
        const octet words = octet_gather(row, places);
        const octet pixels = swap ? octet_swap_bytes(words) : words;
        to[0] = OCTET_TOP_BITS(pixels, 5);
        to[1] = OCTET_BITS(pixels, 5, 6);
        to[2] = OCTET_BITS(pixels, 0, 5);
    } else if (camera->format == ARMSDK_YUV422) {
        to[0] = octet_gather_bytes(row + swap, places);
        to[1] = octet_gather_bytes(row + 1 - swap, octet_and(places, ~3));
        to[2] = octet_gather_bytes(row + 3 - swap, octet_and(places, ~3));
    } else {
        const int step = camera->format == ARMSDK_RGB888;
        to[0] = octet_gather_bytes(row, places);
        to[1] = octet_gather_bytes(row + step, places);
        to[2] = octet_gather_bytes(row + 2 * step, places);
    }
}

/* The same, between two rows. The results have 15 bits. */
ARMSDK_INLINE void armsdk_camera_blend(const armsdk_camera *camera, octet to[3], const uint8_t *row,
                                       int16_t share, octet places) {
    const int16_t gain = camera->format == ARMSDK_RGB565 ? 4 : 1;
    const int16_t of_upper = (int16_t)((128 - share) * gain), of_lower = (int16_t)(share * gain);
    octet upper[3], lower[3];
    armsdk_camera_read(camera, upper, row, places);
    armsdk_camera_read(camera, lower, row + camera->frame_pitch, places);
    to[0] = octet_weigh(upper[0], of_upper, lower[0], of_lower);
    to[1] = octet_weigh(upper[1], of_upper, lower[1], of_lower);
    to[2] = octet_weigh(upper[2], of_upper, lower[2], of_lower);
}

ARMSDK_INLINE octet armsdk_camera_between(octet left, octet right, octet share) {
    return octet_add(left, octet_fraction(octet_subtract(right, left), share));
}

ARMSDK_INLINE void armsdk_camera_write(const armsdk_camera *camera, uint8_t *row, uint32_t channel,
                                       const octet seen[3], octet targets) {
    if (channel >= camera->channels) {
        return;
    }
    const int16_t *const colour = camera->colours[channel];
    const int first = colour[0] ? 0 : colour[1] ? 1 : 2;
    octet sum = octet_fraction_of(seen[first], colour[first]);
    sum = first < 1 && colour[1] ? octet_add(sum, octet_fraction_of(seen[1], colour[1])) : sum;
    sum = first < 2 && colour[2] ? octet_add(sum, octet_fraction_of(seen[2], colour[2])) : sum;
    const bool is_plain = !!colour[0] + !!colour[1] + !!colour[2] == 1 && !colour[3];
    const octet level = is_plain ? octet_plain_sixteenths(sum)
                                 : octet_sixteenths(octet_add(sum, octet_of(colour[3])));
    uint8_t *const to = row + channel * camera->channel_pitch;
    if (camera->element_size == 1) {
        octet_scatter_bytes(to, targets, octet_look_up(camera->levels + 256 * channel, level));
    }
    for (uint32_t word = 0, words = camera->element_size / 2; word < words; word++) {
        const int16_t *const table = camera->levels + 256 * (channel * words + word);
        octet_scatter((int16_t *)(void *)to + word, targets, octet_look_up(table, level));
    }
}

ARMSDK_INLINE void armsdk_camera_border(const armsdk_camera *camera, uint8_t *row, uint32_t start,
                                        uint32_t end) {
    const uint32_t size = camera->element_size, words = (size + 1) / 2;
    for (uint32_t channel = 0; channel < camera->channels; channel++) {
        const int16_t *const level = camera->levels + 256 * channel * words + camera->border;
        const int16_t value[2] = {level[0], level[256 * (words - 1)]};
        uint8_t *const to = row + channel * camera->channel_pitch;
        for (uint32_t x = start; x < end; x++) {
            memcpy(to + x * camera->column_pitch, value, size);
        }
    }
}

/* Whole rows of the border are copies of the first. */
ARMSDK_INLINE void armsdk_camera_copy_row(const armsdk_camera *camera, uint8_t *to,
                                          const uint8_t *from) {
    const bool is_planar = camera->column_pitch == camera->element_size;
    for (uint32_t plane = 0; plane < (is_planar ? camera->channels : 1); plane++) {
        const uint32_t start = plane * camera->channel_pitch;
        memcpy(to + start, from + start, camera->width * camera->column_pitch);
    }
}

ARMSDK_INLINE void armsdk_camera_run(const armsdk_camera *camera, void *input, const void *frame) {
    const int16_t pixel = camera->format == ARMSDK_GREY     ? 1
                          : camera->format == ARMSDK_RGB888 ? 3
                                                            : 2;
    const uint32_t groups = (camera->right - camera->left + 7) / 8;
    const uint8_t *blank = NULL;
    for (uint32_t y = 0; y < camera->height; y++) {
        uint8_t *const to = (uint8_t *)input + y * camera->row_pitch;
        if (y < camera->top || y >= camera->bottom) {
            if (blank) {
                armsdk_camera_copy_row(camera, to, blank);
            } else {
                armsdk_camera_border(camera, to, 0, camera->width);
                blank = to;
            }
            continue;
        }
        armsdk_camera_border(camera, to, 0, camera->left);
        armsdk_camera_border(camera, to, camera->right, camera->width);
        const armsdk_camera_row row = camera->rows[y - camera->top];
        const uint8_t *const from = (const uint8_t *)frame + row.source * camera->frame_pitch;
        for (const armsdk_camera_columns *group = camera->columns; group < camera->columns + groups;
             group++) {
            const octet places = octet_load(group->source);
            octet left[3], right[3];
            armsdk_camera_blend(camera, left, from, row.share, places);
            armsdk_camera_blend(camera, right, from, row.share, octet_add(places, octet_of(pixel)));
            const octet share = octet_load(group->share), targets = octet_load(group->target);
            const octet seen[3] = {armsdk_camera_between(left[0], right[0], share),
                                   armsdk_camera_between(left[1], right[1], share),
                                   armsdk_camera_between(left[2], right[2], share)};
            armsdk_camera_write(camera, to, 0, seen, targets);
            armsdk_camera_write(camera, to, 1, seen, targets);
            armsdk_camera_write(camera, to, 2, seen, targets);
        }
    }
}

#endif
