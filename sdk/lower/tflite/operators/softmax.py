"""Softmax, in the fixed-point steps of LiteRT's kernels."""

from collections.abc import Callable

import numpy as np
from ethosu.vela.fp_math import exp_on_negative_values

from armsdk.lower.tflite.operators.importer import IMPORTS, Importer, require_codes, type_of
from armsdk.lower.tflite.operators.scaling import Scale, ratio32, scaled
from armsdk.lower.tflite.operators.tables import interpolated
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tosa import DType, Value

_DIFFERENCE_BITS = 26  # The fraction of the difference to a row's maximum, at 8 bits.
_NEWTON_STEPS = 3
_SPAN_16 = 10 / 65535  # At 16 bits, the codes of the exponential's table cover -10 to 0.


@IMPORTS.of("SOFTMAX")
def softmax(b: Importer, operator: Operator, x: Tensor) -> Value:
    require_codes(x, operator.output)
    depth = x.shape[-1]
    rows = b.reshape(b[x], (1, 1, b[x].count // depth, depth))
    peaks = b.add("REDUCE_MAX", [rows], shape=(*rows.shape[:3], 1), axis=3)
    differences = b.binary("SUB", scaled(b, rows, DType.INT32), scaled(b, peaks, DType.INT32))
    beta = operator.option("beta", 1.0)
    if rows.dtype is DType.INT8:
        return _of_bytes(b, differences, beta * x.scale, type_of(operator.output))
    return _of_words(b, differences, ratio32(x.scale, beta, over=1) / _SPAN_16)


def _of_bytes(b: Importer, differences: Value, step: float, dtype: DType) -> Value:
    """The exponentials have 31 bits. Negated, they are the sum of two 16-bit tables."""
    index = scaled(b, differences, DType.INT8, zeros=(0, DType.INT8.maximum))
    negated = -_exponentials(step)
    high = negated + (1 << 15) >> 16
    parts = [_looked_up(b, index, part) for part in (high, negated - (high << 16))]
    powers = b.binary("ADD", _times(b, parts[0], 1 << 16), parts[1])
    total = _row_sums(b, _times(b, powers, -1 << 19, 31))
    headroom = b.add("CLZ", [total])
    half = b.binary("LOGICAL_LEFT_SHIFT", total, b.binary("SUB", headroom, 1))

    # Newton's method for the reciprocal, which has 29 bits of fraction.
    estimate = _times(b, half, round(-32 / 17 * 2**29), 31)
    estimate = b.binary("ADD", estimate, round(48 / 17 * 2**29))
    for _ in range(_NEWTON_STEPS):
        error = b.binary("SUB", b.scalar(1 << 29, like=half), b.multiply(half, estimate, 31))
        estimate = b.binary("ADD", estimate, _times(b, b.multiply(estimate, error, 31), 4))

    shares = b.multiply(powers, _times(b, estimate, -1), 30)
    shift = b.binary("SUB", b.scalar(43 - dtype.bits, like=half), headroom)
    codes = b.binary("ARITHMETIC_RIGHT_SHIFT", shares, shift, round=True)
    if dtype is DType.INT8:
        return scaled(b, codes, dtype, zeros=(0, dtype.minimum))
    return scaled(b, b.binary("ADD", codes, dtype.minimum), dtype)


def _exponentials(step: float) -> Array:
    """For the differences from -255 to 0."""
    multiplier, shift, _ = Scale.of(min(step * 2**_DIFFERENCE_BITS, 2**31 - 1) / 2**31)
    left = 62 - int(shift[0])
    reach = 31 << _DIFFERENCE_BITS >> left
    return np.array(
        [
            exp_on_negative_values(np.int32((d << left) * int(multiplier[0]) + (1 << 30) >> 31))
            if d >= -reach
            else 0
            for d in range(-255, 1)
        ],
        np.int64,
    )


def _looked_up(b: Importer, index: Value, entries: Array) -> Value:
    """Each entry is every second knot, so that no slope between them needs 17 bits."""
    knots = np.interp(np.arange(513), 2 * np.arange(256), entries).astype(np.int64)
    spread = scaled(b, index, DType.INT16, Scale.of(256))
    return scaled(b, interpolated(b, spread, knots), DType.INT32)


def _of_words(b: Importer, differences: Value, factor: float) -> Value:
    scale = Scale.of(factor)
    if factor >= 2**14:
        raise ValueError("its input's scale is too large")
    steps = b.binary("ADD", scaled(b, differences, DType.INT32, scale), DType.INT16.maximum)
    powers = interpolated(b, scaled(b, steps, DType.INT16), _knots(np.exp, -10, 0))
    powers = scaled(b, powers, DType.INT32)
    total = _row_sums(b, powers)
    headroom = b.add("CLZ", [total])
    lifted = b.binary("LOGICAL_LEFT_SHIFT", total, b.binary("SUB", headroom, 1))
    above_one = b.binary("SUB", b.binary("ARITHMETIC_RIGHT_SHIFT", lifted, 14, round=True), 3 << 15)
    knots = _knots(lambda x: 1 / (1 + x), 0, 1)
    reciprocal = interpolated(b, scaled(b, above_one, DType.INT16), knots)
    shares = b.multiply(powers, scaled(b, reciprocal, DType.INT32))
    shift = b.binary("SUB", b.scalar(31, like=total), headroom)
    codes = b.binary("ARITHMETIC_RIGHT_SHIFT", shares, shift, round=True)
    return scaled(b, codes, DType.INT16)


def _knots(function: Callable[[Array], Array], start: float, end: float) -> Array:
    """In 15 bits of fraction. LiteRT moves each by half the error in the middle of its segment."""

    def nearest(values: Array) -> Array:
        return np.asarray(np.trunc(values + np.copysign(0.5, values)))

    values = function(np.linspace(start, end, 1025)) * 2**15
    knots, middles = nearest(values[::2]), nearest(values[1::2])
    knots[:-1] -= nearest((nearest((values[2::2] + knots[:-1]) / 2) - middles) / 2)
    return np.minimum(knots, DType.INT16.maximum)


def _times(b: Importer, value: Value, factor: int, shift: int = 0) -> Value:
    return b.multiply(value, b.scalar(factor, like=value), shift)


def _row_sums(b: Importer, value: Value) -> Value:
    return b.add("REDUCE_SUM", [value], shape=(*value.shape[:3], 1), axis=3)
