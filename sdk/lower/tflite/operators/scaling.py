"""LiteRT's fixed-point scales, and the rescales that round as it does."""

from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from armsdk.lower.tflite.operators.importer import Importer, offset_of, type_of, zero_of
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import codes_between, fused_range
from armsdk.tosa import DType, Rounding, Value

_LEAST_SHIFT, _MOST_SHIFT = 2, 62
_SIMPLE_DENOMINATOR = 1 << 15


class Factor(NamedTuple):
    """multiplier / 2**shift, for all channels or for each."""

    multiplier: Array
    shift: Array
    rounding: Rounding = Rounding.DOUBLE

    @classmethod
    def of(cls, factor: ArrayLike) -> Self:
        fraction, exponent = np.frexp(np.atleast_1d(factor).astype(np.float64))
        multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
        carry = multiplier >> 31
        shift = 31 - exponent - carry
        if shift.min() < _LEAST_SHIFT or multiplier.min() < 0:
            raise ValueError("its scales are too far apart")
        return cls((multiplier >> carry) * (shift <= _MOST_SHIFT), np.minimum(shift, _MOST_SHIFT))

    @classmethod
    def rounding_once(cls, factor: ArrayLike) -> Self:
        """TOSA takes ties up. A trifle more takes them away from zero, as LiteRT does."""
        factors = np.atleast_1d(factor).astype(np.float64)
        multiplier, shift, _ = cls.of(factors)
        has_ties = [x == Fraction(x).limit_denominator(_SIMPLE_DENOMINATOR) * 1.0 for x in factors]
        is_raised = has_ties & (multiplier <= np.ldexp(factors, shift)) & (multiplier < 2**31 - 1)
        return cls(multiplier + is_raised, shift, Rounding.SINGLE)

    def apply(self, values: Array) -> Array:
        nudge = (1 << 30) * (self.rounding is Rounding.DOUBLE and self.shift > 31)
        half = (1 << self.shift.astype(np.int64) - 1) + np.where(values < 0, -nudge, nudge)
        return np.asarray(values * self.multiplier + half >> self.shift)


UNIT = Factor.of(1.0)._replace(rounding=Rounding.SINGLE)


def scaled(
    b: Importer,
    value: Value,
    dtype: DType,
    scale: Factor = UNIT,
    zeros: tuple[int, int] = (0, 0),
) -> Value:
    """`zeros` are those of the input and the result."""
    multiplier, shift, rounding = scale
    if value.dtype is DType.INT48:  # LiteRT too keeps 15 bits of the scale of so wide a sum.
        multiplier = np.minimum(multiplier + (1 << 15) >> 16, DType.INT16.maximum)
        return b.rescale(value, dtype, multiplier, shift - 16, *zeros, scale32=False)
    if shift.max() <= 31:  # There the two ways agree, and some NPU operations have only this one.
        rounding = Rounding.SINGLE
    return b.rescale(value, dtype, multiplier, shift, *zeros, rounding)


def centred(b: Importer, tensor: Tensor, value: Value, scale: Factor = UNIT) -> Value:
    """Codes less their zero point, in 32 bits."""
    return scaled(b, value, DType.INT32, scale, (zero_of(tensor), 0))


def codes_of(b: Importer, tensor: Tensor, value: Value, scale: Factor, zero: int = 0) -> Value:
    return scaled(b, value, type_of(tensor), scale, (zero, zero_of(tensor)))


def clamped(b: Importer, value: Value, low: int, high: int) -> Value:
    if (low, high) == (value.dtype.minimum, value.dtype.maximum):
        return value
    if value.dtype is DType.INT32:
        return b.binary("MINIMUM", b.binary("MAXIMUM", value, low), high)
    return b.add("CLAMP", [value], min_val=low, max_val=high)


def activated(
    b: Importer, operator: Operator, value: Value, ends: tuple[float, float] | None = None
) -> Value:
    """Apply the operator's fused activation, or else a clamp to `ends`."""
    output = operator.output
    low, high = codes_between(output, ends or fused_range(operator))
    return clamped(b, value, low - offset_of(output), high - offset_of(output))


def finished(b: Importer, operator: Operator, sums: Value, scale: Factor) -> Value:
    return activated(b, operator, codes_of(b, operator.output, sums, scale))
