/* One step of an integer LSTM after its products. It rounds as LiteRT's reference kernel does. */
#ifndef ARMSDK_KERNELS_LSTM_H
#define ARMSDK_KERNELS_LSTM_H

#include <stdint.h>

typedef struct {
    int32_t units;
    int32_t cell_bits; /* Before the point. */
    int32_t cell_low, cell_high;
    int32_t multiplier, shift, zero_point; /* Of the output. */
} armsdk_lstm;

/* Both sums hold the input, forget, output and cell gates in turn, with 12 bits of fraction. */
void armsdk_lstm_gates(const armsdk_lstm *lstm, int8_t *output, int16_t *new_cell,
                       const int16_t *from_input, const int32_t *from_output, const int16_t *cell);

#endif
