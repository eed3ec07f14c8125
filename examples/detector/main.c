/* Takes one frame, and lists what is in it. */
#include <stdio.h>
#include <stdlib.h>

#include "shapes.h"

/* In place of a camera: a red disc around (40, 50) and a blue square around (115, 70), on grey. */
static void capture(uint16_t *frame) {
    for (int y = 0; y < SHAPES_FRAME_HEIGHT; y++) {
        for (int x = 0; x < SHAPES_FRAME_WIDTH; x++) {
            const bool is_disc = (x - 40) * (x - 40) + (y - 50) * (y - 50) < 18 * 18;
            const bool is_square = abs(x - 115) < 15 && abs(y - 70) < 15;
            *frame++ = is_disc ? 0xE0C3 : is_square ? 0x199C : 0x8410;
        }
    }
}

int main(void) {
    if (shapes_init() != ARMSDK_OK) {
        return 1;
    }
    capture(shapes_input_0());
    if (shapes_run() != ARMSDK_OK) {
        return 1;
    }
    for (uint32_t i = 0; i < shapes_box_count(); i++) {
        const armsdk_box box = shapes_box(i);
        printf("%s, %d%% sure, from (%d, %d) to (%d, %d)\n", shapes_class_names[box.label],
               (int)(100 * box.score), (int)box.left, (int)box.top, (int)box.right,
               (int)box.bottom);
    }
    return shapes_box_count() != 2;
}
