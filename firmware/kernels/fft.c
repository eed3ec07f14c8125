/* Stockham's FFT of the even and odd points as one complex signal, whose halves are then parted.
 * Each pass reads in order, so that four butterflies run side by side. */
#include "armsdk_fft.h"

#include "lanes.h"

typedef struct {
    lanes re, im;
} complex4;

static inline complex4 load(const float *re, int32_t apart) {
    return (complex4){lanes_load_all(re), lanes_load_all(re + apart)};
}

static inline complex4 repeated(const float *re, int32_t apart) {
    return (complex4){lanes_of(re[0]), lanes_of(re[apart])};
}

static inline void store(float *re, int32_t apart, complex4 z) {
    lanes_store_all(re, z.re);
    lanes_store_all(re + apart, z.im);
}

static inline complex4 plus(complex4 a, complex4 b) {
    return (complex4){lanes_add(a.re, b.re), lanes_add(a.im, b.im)};
}

static inline complex4 minus(complex4 a, complex4 b) {
    return (complex4){lanes_subtract(a.re, b.re), lanes_subtract(a.im, b.im)};
}

static inline complex4 times(complex4 a, complex4 b) {
    return (complex4){lanes_subtract(lanes_multiply(a.re, b.re), lanes_multiply(a.im, b.im)),
                      lanes_add(lanes_multiply(a.re, b.im), lanes_multiply(a.im, b.re))};
}

static inline void butterfly4(complex4 z[4]) {
    const complex4 even_sum = plus(z[0], z[2]), even_gap = minus(z[0], z[2]);
    const complex4 odd_sum = plus(z[1], z[3]), odd_gap = minus(z[1], z[3]);
    z[0] = plus(even_sum, odd_sum);
    z[1] = (complex4){lanes_add(even_gap.re, odd_gap.im), lanes_subtract(even_gap.im, odd_gap.re)};
    z[2] = minus(even_sum, odd_sum);
    z[3] = (complex4){lanes_subtract(even_gap.re, odd_gap.im), lanes_add(even_gap.im, odd_gap.re)};
}

static inline complex4 load_pairs(const float *from) {
    complex4 z;
    lanes_load_pairs(from, &z.re, &z.im);
    return z;
}

static inline void store_apart(float *re, int32_t apart, complex4 z) {
    lanes_store_apart(re, z.re);
    lanes_store_apart(re + apart, z.im);
}

/* Each pass gives the turns that are left. */
static const float *first_pass(float *to, const float *points, int32_t pitch, int32_t quarter,
                               const float *turns) {
    for (int32_t i = 0; i < quarter; i += 4, points += 8, to += 16, turns += 24) {
        complex4 z[4] = {load_pairs(points), load_pairs(points + 2 * quarter),
                         load_pairs(points + 4 * quarter), load_pairs(points + 6 * quarter)};
        butterfly4(z);
        store_apart(to, pitch, z[0]);
        store_apart(to + 1, pitch, times(z[1], load(turns, 4)));
        store_apart(to + 2, pitch, times(z[2], load(turns + 8, 4)));
        store_apart(to + 3, pitch, times(z[3], load(turns + 16, 4)));
    }
    return turns;
}

/* `run` values in a row share their turns. */
static const float *pass_of_4(float *to, const float *from, int32_t pitch, int32_t part,
                              int32_t run, const float *turns) {
    for (int32_t start = 0; start < part; start += run, to += 3 * run, turns += 6) {
        for (int32_t i = 0; i < run; i += 4, from += 4, to += 4) {
            complex4 z[4] = {load(from, pitch), load(from + part, pitch),
                             load(from + 2 * part, pitch), load(from + 3 * part, pitch)};
            butterfly4(z);
            store(to, pitch, z[0]);
            store(to + run, pitch, times(z[1], repeated(turns, 1)));
            store(to + 2 * run, pitch, times(z[2], repeated(turns + 2, 1)));
            store(to + 3 * run, pitch, times(z[3], repeated(turns + 4, 1)));
        }
    }
    return turns;
}

/* Its turns start with the matrix of a transform of `radix` points, without its edge of ones. */
static const float *any_pass(float *to, const float *from, int32_t pitch, int32_t part, int32_t run,
                             int32_t radix, const float *turns) {
    const float *const matrix = turns;
    turns += 2 * (radix - 1) * (radix - 1);
    for (int32_t start = 0; start < part; start += run) {
        for (int32_t i = 0; i < run; i += 4, from += 4, to += 4) {
            const float *root = matrix;
            complex4 sum = load(from, pitch);
            for (int32_t term = 1; term < radix; term++) {
                sum = plus(sum, load(from + term * part, pitch));
            }
            store(to, pitch, sum);
            for (int32_t row = 1; row < radix; row++) {
                sum = load(from, pitch);
                for (int32_t term = 1; term < radix; term++, root += 2) {
                    sum = plus(sum, times(load(from + term * part, pitch), repeated(root, 1)));
                }
                store(to + row * run, pitch, times(sum, repeated(turns + 2 * (row - 1), 1)));
            }
        }
        to += (radix - 1) * run;
        turns += 2 * (radix - 1);
    }
    return turns;
}

static void part_halves(float *to, float *z, int32_t pitch, int32_t half, const float *turns) {
    z[half] = z[0];
    z[pitch + half] = z[pitch];
    for (int32_t bin = 0; bin <= half; bin += 4, turns += 8) {
        const float *const mirror = z + half - bin - 3;
        const complex4 a = load(z + bin, pitch);
        const complex4 b = {lanes_load_reversed(mirror), lanes_load_reversed(mirror + pitch)};
        const complex4 even = {lanes_add(a.re, b.re), lanes_subtract(a.im, b.im)};
        const complex4 odd = {lanes_add(a.im, b.im), lanes_subtract(b.re, a.re)};
        store(to + bin, pitch, plus(even, times(odd, load(turns, 4))));
    }
}

float *armsdk_fft_run(const armsdk_fft *fft, float *scratch) {
    const int32_t pitch = fft->pitch, half = fft->half;
    float *done = scratch + ARMSDK_FFT_LEAD, *spare = armsdk_fft_points(fft, scratch);
    const float *turns = first_pass(done, spare, pitch, half / 4, fft->turns);
    int32_t run = 4;
    for (const uint8_t *radix = fft->radices + 1; *radix; run *= *radix++) {
        float *const from = done;
        done = spare;
        spare = from;
        turns = *radix == 4 ? pass_of_4(done, from, pitch, half / 4, run, turns)
                            : any_pass(done, from, pitch, half / *radix, run, *radix, turns);
    }
    part_halves(spare, done, pitch, half, turns);
    return spare;
}
