"""Multiplying by a fixed-point scale, with each of the NPU's ways to round."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from armsdk.npu.bits import Array, Values
from armsdk.npu.errors import WeightError, not_modelled

_RECORD_BYTES = 10
_FAR = 1 << 60  # Beyond any clamp, and a multiple of every output's range.


class Rounding(Enum):
    NATURAL = auto()  # To nearest, ties up.
    SYMMETRIC = auto()  # To nearest, ties away from zero.
    DOUBLE = auto()  # Natural at bit 31, then symmetric, as TFLite does.
    DOUBLE_UP = auto()  # Natural at bit 31, then natural again.
    TO_ZERO = auto()
    FLOOR = auto()


@dataclass(frozen=True)
class Scale:
    """multiplier / 2**shift. Either may be an array that broadcasts against the values."""

    multiplier: int | Values
    shift: int | Values
    rounding: Rounding
    first_rounding_bit: int = 31  # For the two double modes.

    def apply(self, values: Values) -> Values:
        """Scale exactly, however wide the product is."""
        multiplier, shift = np.atleast_1d(self.multiplier, self.shift)
        most_multiplier, most_shift = int(multiplier.max()), int(shift.max())
        if most_shift == 0 and most_multiplier == multiplier.size == 1:
            return values
        most_product = magnitude(values) * most_multiplier
        if most_product + (1 << most_shift) + (1 << 30) < 1 << 63:
            return self._round(values * multiplier, shift)

        exact = self._round(values.astype(object) * multiplier.astype(object), shift.astype(object))
        # A result past 64 bits keeps its sign and its low bits, which is all that a store needs.
        folded = np.where(exact < 0, -2 * _FAR, _FAR).astype(object) + exact % _FAR
        return np.where(abs(exact) < _FAR, exact, folded).astype(np.int64)

    def _round(self, product: Array, shift: Array) -> Array:
        """product / 2**shift. Uses up `product`."""
        unit = 1 << shift
        rounding = self.rounding
        if rounding is Rounding.TO_ZERO:
            bias, negative_bias = 0 * unit, unit - 1
        elif rounding is Rounding.FLOOR:
            bias = negative_bias = 0 * unit
        else:
            bias = negative_bias = unit >> 1
            if rounding is Rounding.SYMMETRIC:
                negative_bias = (unit - 1) >> 1
            elif rounding is not Rounding.NATURAL:
                nudge = (shift > self.first_rounding_bit) * (1 << self.first_rounding_bit >> 1)
                bias = bias + nudge
                negative_bias = bias if rounding is Rounding.DOUBLE_UP else negative_bias - nudge

        correction = negative_bias - bias
        if correction.any():
            product = product + (product < 0) * correction
        if shift.ndim > 1:  # It may be larger than the product, which rules out working in place.
            return np.asarray((product + bias) >> shift)
        product += bias
        product >>= shift
        return product


def magnitude(values: Array) -> int:
    return max(int(values.max()), -int(values.min()))


def check_accumulators(values: Values, bits: int) -> None:
    if int(values.max()) >> (bits - 1) > 0 or int(values.min()) >> (bits - 1) < -1:
        raise not_modelled(f"sums that overflow the {bits}-bit accumulators")


def unpack_records(
    data: bytes, channels: int, bias_bits: int, multiplier_bits: int, shift_byte: int
) -> Values:
    """Rows of bias, multiplier and shift, from one 10-byte record for each output channel."""
    if len(data) < _RECORD_BYTES * channels:
        raise WeightError(f"{len(data)} bytes of scale records are too few for {channels} channels")

    def word_at(offset: int) -> Array:
        return np.ndarray(channels, "<i8", data, offset, _RECORD_BYTES)

    # A record is longer than a word, so its fields come from two words that overlap.
    first, last = word_at(0), word_at(2)
    spare = 64 - bias_bits
    bias = first << spare >> spare
    multiplier = last >> (bias_bits - 16) & ((1 << multiplier_bits) - 1)
    shift = last >> (8 * shift_byte - 16) & 63
    return np.array([bias, multiplier, shift], np.int64)
