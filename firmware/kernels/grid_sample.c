#include "grid_sample.h"

enum { OUTPUT, IMAGE, FIRST_COORDINATE };

static double to_pixels(const armsdk_grid *grid, double coordinate, int32_t length) {
    const double first = grid->align_corners ? 0 : -0.5;
    const double span = grid->align_corners ? length - 1 : length;
    double distance = (coordinate + 1) * (span / 2);
    if (grid->edge == ARMSDK_EDGE_REFLECTION && span > 0) {
        distance = fmod(fabs(distance), 2 * span);
        distance = fmin(distance, 2 * span - distance);
    }
    double pixels = first + distance;
    if (grid->edge != ARMSDK_EDGE_ZEROS) {
        pixels = fmin(fmax(pixels, 0), length - 1);
    }
    return grid->nearest ? nearbyint(pixels) : pixels;
}

void armsdk_grid_sample(const armsdk_walk *walk, armsdk_operands operands,
                        const armsdk_grid *grid) {
    armsdk_cursor cursor;
    ARMSDK_FOR_EACH(cursor, walk, operands) {
        double point[2];
        double sum = 0;
        for (int axis = 0; axis < 2; axis++) {
            const double coordinate = armsdk_load(&cursor, FIRST_COORDINATE + axis).real;
            point[axis] = to_pixels(grid, coordinate, grid->lengths[axis]);
        }
        for (int corner = 0; corner < (grid->nearest ? 1 : 4); corner++) {
            const void *pixel = cursor.at[IMAGE];
            double weight = 1;
            bool inside = true;
            for (int axis = 0; axis < 2 && inside; axis++) {
                const double place = floor(point[axis]) + (corner >> axis & 1);
                inside = place >= 0 && place < grid->lengths[axis];
                if (inside) {
                    weight *= 1 - fabs(point[axis] - place);
                    pixel = armsdk_offset(pixel, (int32_t)place * grid->strides[axis]);
                }
            }
            if (inside) {
                sum += weight * armsdk_load_at(pixel, walk->dtypes[IMAGE]).real;
            }
        }
        armsdk_store_real(&cursor, OUTPUT, sum);
    }
}
