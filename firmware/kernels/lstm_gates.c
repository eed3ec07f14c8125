#include "armsdk_lstm.h"
#include "armsdk_quads.h"
#include "armsdk_words.h"

#define GATE_BITS 3         /* Before the point. */
#define ONE_IN_13 (1 << 13) /* With that many bits of fraction. */

/* Ties go away from zero. */
static inline words halved(words a, int32_t bits) {
    return words_shift(words_if_below(a, 0, words_subtract(a, words_of(1)), a), -bits);
}

/* Of -|x|: a series within the last quarter, and a factor for each bit above it. */
static words exponential(words x, int32_t integer_bits) {
    /* exp(-1/4), exp(-1/2) and so on. */
    static const int16_t factors[] = {25520, 19875, 12055, 4435, 600, 11, 0};
    const words middle = words_of(28918), third = words_of(10923); /* The first is exp(-1/8). */
    const int32_t quarter = 1 << (13 - integer_bits);
    x = words_if_below(x, 0, x, words_subtract(words_of(0), x));
    const words within = words_subtract(words_and(x, quarter - 1), words_of(quarter));
    const words t = words_add(words_shift(within, integer_bits), words_of(1 << 12));
    const words square = words_multiply(t, t);
    const words higher =
        words_add(halved(words_multiply(square, square), 2), words_multiply(square, t));
    const words series = words_add(t, halved(words_add(words_multiply(higher, third), square), 1));
    words result = words_add(middle, words_multiply(series, middle));
    const words above = words_subtract(within, x);
    for (int32_t bit = 0; bit < integer_bits + 2 && bit < 7; bit++) {
        const words less = words_multiply(result, words_of(factors[bit]));
        result = words_if_below(words_and(above, quarter << bit), 1, result, less);
    }
    return integer_bits > 5 ? words_if_below(x, -128 * quarter, words_of(0), result) : result;
}

/* 2 / (1 + x) with 13 bits of fraction, by Newton's method from 48/17 - 32/17 * half. */
static words reciprocal(words x) {
    const words half = words_mean(x, words_of(INT16_MAX));
    words estimate = words_add(words_of(23130), words_multiply(half, words_of(-15420)));
    for (int step = 0; step < 3; step++) {
        const words error = words_subtract(words_of(ONE_IN_13), words_multiply(half, estimate));
        estimate = words_add(estimate, words_shift(words_multiply(estimate, error), 2));
    }
    return estimate;
}

static inline words by_sign(words x, words negative, words zero, words positive) {
    return words_if_below(x, 0, negative, words_if_below(x, 1, zero, positive));
}

static words sigmoid(words x) {
    const words above = words_shift(reciprocal(exponential(x, GATE_BITS)), 1);
    return by_sign(x, words_subtract(words_of(INT16_MAX), above), words_of(1 << 14), above);
}

static words hyperbolic_tangent(words x, int32_t integer_bits) {
    const words whole = reciprocal(exponential(x, integer_bits + 1));
    const words size = words_shift(words_subtract(whole, words_of(ONE_IN_13)), 2);
    return by_sign(x, words_subtract(words_of(0), size), words_of(0), size);
}

static inline quads product(const int16_t *a, const int16_t *b, int32_t count) {
    return quads_multiply(quads_load_words(a, count), quads_load_words(b, count));
}

static inline quads shifted(quads a, int32_t places) {
    return quads_scale_once(a, quads_of(1 << 30), quads_of(30 + places));
}

/* Up to eight units. */
static void some_gates(const armsdk_lstm *lstm, int32_t count, int8_t *output, int16_t *new_cell,
                       const int16_t *from_input, const int32_t *from_output, const int16_t *cell) {
    enum { INPUT, FORGET, OUTPUT, CELL, GATES };
    int16_t gates[GATES][8];
    for (int32_t gate = 0; gate < GATES; gate++) {
        for (int32_t i = 0, at = gate * lstm->units; i < count; i += 4, at += 4) {
            const quads sum = quads_add(quads_load_words(from_input + at, count - i),
                                        quads_load(from_output + at, count - i));
            quads_store_words(gates[gate] + i, count - i, quads_clamp(sum, INT16_MIN, INT16_MAX));
        }
        const words x = words_load(gates[gate], count);
        words_store(gates[gate], count,
                    gate == CELL ? hyperbolic_tangent(x, GATE_BITS) : sigmoid(x));
    }
    for (int32_t i = 0; i < count; i += 4) {
        const quads kept = shifted(product(gates[FORGET] + i, cell + i, count - i), 15);
        const quads added =
            shifted(product(gates[INPUT] + i, gates[CELL] + i, count - i), 15 + lstm->cell_bits);
        const quads sum = quads_clamp(quads_add(kept, added), lstm->cell_low, lstm->cell_high);
        quads_store_words(new_cell + i, count - i, sum);
    }
    words_store(gates[CELL], count,
                hyperbolic_tangent(words_load(new_cell, count), lstm->cell_bits));
    for (int32_t i = 0; i < count; i += 4) {
        quads result = product(gates[OUTPUT] + i, gates[CELL] + i, count - i);
        result = quads_scale_twice(result, quads_of(lstm->multiplier), quads_of(lstm->shift));
        result = quads_clamp(quads_add(result, quads_of(lstm->zero_point)), INT8_MIN, INT8_MAX);
        quads_store_bytes(output + i, count - i, result);
    }
}

void armsdk_lstm_gates(const armsdk_lstm *lstm, int8_t *output, int16_t *new_cell,
                       const int16_t *from_input, const int32_t *from_output, const int16_t *cell) {
    for (int32_t i = 0; i < lstm->units; i += 8) {
        const int32_t count = lstm->units - i < 8 ? lstm->units - i : 8;
        some_gates(lstm, count, output + i, new_cell + i, from_input + i, from_output + i,
                   cell + i);
    }
}
