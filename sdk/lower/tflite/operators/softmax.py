"""Softmax, in the fixed-point steps of LiteRT's kernels."""

from collections.abc import Callable

import numpy as np
from ethosu.vela.fp_math import exp_on_negative_values

from armsdk.lower.tflite.operators.importer import IMPORTS, Importer, require_codes, type_of
from armsdk.lower.tflite.operators.layers import as_image
from armsdk.lower.tflite.operators.scaling import Factor, scaled
from armsdk.lower.tflite.operators.tables import interpolated
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tosa import DType, Value, constant

_DIFFERENCE_BITS = 26  # The fraction of the difference to a row's maximum, at 8 bits.
_NEWTON_STEPS = 3
_SPARE_BITS = 11  # An Ethos-U55 adds bytes in one pass if the larger scale is 2**19.
_SPAN_16 = 10 / 65535  # At 16 bits, the codes of the exponential's table cover -10 to 0.


@IMPORTS.of("SOFTMAX")
def softmax(b: Importer, operator: Operator, x: Tensor) -> Value:
    require_codes(x)
    depth = x.shape[-1]
    rows = b.reshape(b[x], as_image(b[x].count // depth, depth))
    peaks = b.add("REDUCE_MAX", [rows], shape=(*rows.shape[:3], 1), axis=3)

    def differences() -> Value:
        return b.binary("SUB", scaled(b, rows, DType.INT32), scaled(b, peaks, DType.INT32))

    beta = operator.option("beta", 1.0)
    if rows.dtype is DType.INT8:
        return _of_bytes(b, differences, beta * x.scale, type_of(operator.output))
    return _of_words(b, differences(), x.scale * beta / _SPAN_16)


def _of_bytes(b: Importer, differences: Callable[[], Value], step: float, dtype: DType) -> Value:
    """The exponentials have 31 bits. Their complements are the sum of two signed halves."""
    entries = ~_exponentials(step)
    high = entries + (1 << 15) >> 16
    parts = [_looked_up(b, differences, part) for part in (high, entries - (high << 16))]
    complements = b.binary("ADD", b.binary("LOGICAL_LEFT_SHIFT", parts[0], 16), parts[1])
    powers = b.binary("SUB", b.scalar(-1, like=complements), complements)
    sums = _row_sums(b, b.binary("ARITHMETIC_RIGHT_SHIFT", powers, 12, round=True))
    total = b.reshape(sums, (1, 1, 1, sums.count))  # The NPU works on several channels at once.
    headroom = b.add("CLZ", [total])
    half = b.binary("LOGICAL_LEFT_SHIFT", total, b.binary("SUB", headroom, 1))

    # Newton's method for the reciprocal, which has 29 bits of fraction.
    estimate = _times(b, half, round(-32 / 17 * 2**29), 31)
    estimate = b.binary("ADD", estimate, round(48 / 17 * 2**29))
    for _ in range(_NEWTON_STEPS):
        error = b.binary("SUB", b.scalar(1 << 29, like=half), b.multiply(half, estimate, 31))
        estimate = b.binary("ADD", estimate, _times(b, b.multiply(estimate, error, 31), 4))

    shares = b.multiply(powers, b.reshape(estimate, sums.shape), 30)
    shift = b.reshape(b.binary("SUB", b.scalar(43 - dtype.bits, like=half), headroom), sums.shape)
    codes = b.binary("ARITHMETIC_RIGHT_SHIFT", shares, shift, round=True)
    if dtype is DType.INT8:
        return scaled(b, codes, dtype, zeros=(0, dtype.minimum))
    return scaled(b, b.binary("ADD", codes, dtype.minimum), dtype)


def _exponentials(step: float) -> Array:
    """For the differences from -255 to 0."""
    multiplier, shift, _ = Factor.of(min(step * 2**_DIFFERENCE_BITS, 2**31 - 1) / 2**31)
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


def _looked_up(b: Importer, differences: Callable[[], Value], entries: Array) -> Value:
    """16 bits from two tables of bytes, which take a quarter of the time to load.

    Each has a subtraction of its own, so that the two are one NPU operation.
    """

    def byte(table: Array, zero: int, weight: int) -> Value:
        index = scaled(b, differences(), DType.INT8, zeros=(0, DType.INT8.maximum))
        found = b.add("TABLE", [index, constant(table + zero, DType.INT8)])
        return scaled(b, found, DType.INT32, Factor.of(weight << _SPARE_BITS), (zero, 0))

    total = b.binary("ADD", byte(entries >> 8, 0, 256), byte(entries & 255, -128, 1))
    word = scaled(b, total, DType.INT16, Factor.rounding_once(2.0**-_SPARE_BITS))
    return b.add("CAST", [word], DType.INT32)


def _of_words(b: Importer, differences: Value, factor: float) -> Value:
    scale = Factor.of(factor)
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
