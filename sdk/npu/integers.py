"""Elementwise arithmetic that both families do alike."""

import numpy as np

from armsdk.npu.bits import Values
from armsdk.npu.errors import not_modelled
from armsdk.npu.scaling import Rounding, Scale


def count_leading_zeros(values: Values) -> Values:
    """Of each value as a 32-bit word."""
    return 32 - bit_length(values & 0xFFFFFFFF)


def bit_length(values: Values) -> Values:
    return np.asarray(np.frexp(values)[1], np.int64)


def shift_left(values: Values, counts: Values) -> Values:
    return values << checked_counts(counts, 31)


def shift_right(values: Values, counts: Values, rounding: Rounding) -> Values:
    return Scale(1, checked_counts(counts, 63), rounding).apply(values)


def checked_counts(counts: Values, most: int) -> Values:
    if counts.min() < 0 or counts.max() > most:
        raise not_modelled(f"shift counts outside 0 to {most}")
    return counts
