"""The sigmoid and tanh of LiteRT's integer LSTM, which it computes in 16-bit fixed point.

Each is a table with an entry for every code, from the lowest. The results have 15 bits of fraction.
"""

import math
from functools import cache

import numpy as np

from armsdk.program.plan import Array

_ONE = (1 << 15) - 1
_CODES = np.arange(-(1 << 15), 1 << 15)
_NEWTON_STEPS = 3


@cache
def sigmoid_table() -> Array:
    """For codes with 3 bits before the point."""
    above_half = np.minimum(2 * _reciprocal(_exponential(-np.abs(_CODES), 3)), _ONE)
    return np.select([_CODES > 0, _CODES < 0], [above_half, _ONE - above_half], 1 << 14)


@cache
def tanh_table(integer_bits: int) -> Array:
    reciprocal = _reciprocal(_exponential(-np.abs(_CODES), integer_bits + 1))
    return np.asarray(np.sign(_CODES) * np.minimum(4 * (reciprocal - (1 << 13)), _ONE))


def _times(a: Array, b: Array | int) -> Array:
    return np.asarray(a * b + (1 << 14) >> 15)


def _halved(a: Array, bits: int) -> Array:
    return np.asarray(a + (1 << bits - 1) - (a < 0) >> bits)


def _exponential(x: Array, integer_bits: int) -> Array:
    """Of negative numbers: a series within the last quarter, and a factor for each bit above it."""
    quarter = 1 << 13 - integer_bits
    within = (x & quarter - 1) - quarter
    t = (within << integer_bits) + (1 << 12)  # From the middle of that quarter.
    square = _times(t, t)
    higher = _halved(_times(square, square), 2) + _times(square, t)
    series = t + _halved(_times(higher, round(2**15 / 3)) + square, 1)
    middle = round(math.exp(-1 / 8) * 2**15)
    result = np.minimum(middle + _times(series, middle), _ONE)
    for bit in range(min(integer_bits + 2, 7)):
        factor = round(math.exp(-(2.0 ** (bit - 2))) * 2**15)
        result = np.where(within - x & quarter << bit, _times(result, factor), result)
    return np.where(x < -128 * quarter, 0, result)


def _reciprocal(x: Array) -> Array:
    """2 / (1 + x), with 13 bits of fraction, by Newton's method."""
    half = x + _ONE + 1 >> 1
    estimate = round(48 / 17 * 2**13) + _times(half, round(-32 / 17 * 2**13))
    for _ in range(_NEWTON_STEPS):
        estimate = estimate + 4 * _times(estimate, (1 << 13) - _times(half, estimate))
    return estimate
