"""Functions of one tensor as TOSA's tables."""

import numpy as np

from armsdk.lower.tflite.operators.importer import Importer, offset_of, type_of
from armsdk.lower.tflite.operators.scaling import Factor, clamped, scaled
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.tables import results_of
from armsdk.tosa import DType, Rounding, Value, constant

SEGMENT = 128  # The codes between two knots of a 16-bit table.


def tabulated(b: Importer, operator: Operator, x: Tensor) -> Value:
    dtype = type_of(x)
    if type_of(operator.output) is not dtype:
        raise ValueError("its result has another type")
    codes = np.arange(dtype.minimum, dtype.maximum + 1)
    results = results_of(operator, x, codes + offset_of(x)) - offset_of(operator.output)
    low, high = int(results[0]), int(results[-1])
    if low <= high and np.array_equal(results, codes.clip(low, high)):
        return clamped(b, b[x], low, high)
    if dtype is DType.INT8:
        return b.add("TABLE", [b[x], constant(results, dtype)])
    return interpolated(b, b[x], _knots(results))


def interpolated(b: Importer, value: Value, knots: Array) -> Value:
    scale = Factor.of(1 / SEGMENT)._replace(rounding=Rounding.SINGLE)
    return scaled(b, with_fraction(b, value, knots), DType.INT16, scale)


def with_fraction(b: Importer, value: Value, knots: Array) -> Value:
    return b.add("TABLE", [value, constant(knots, DType.INT16)], DType.INT32)


def _knots(results: Array) -> Array:
    """The last knot lies past the last code, so it shows only in the slope that leads to it."""
    starts, offsets = results[::SEGMENT], np.arange(SEGMENT)
    guess = round((results[-1] - starts[-1]) * SEGMENT / (SEGMENT - 1))
    for slope in guess, guess - 1, guess + 1:
        knots = np.append(starts, starts[-1] + slope)
        rises = np.outer(np.diff(knots), offsets) + SEGMENT // 2
        lines = (starts[:, None] + rises // SEGMENT).ravel()
        if np.array_equal(lines, results) and np.array_equal(knots, knots.astype(np.int16)):
            return knots
    raise ValueError("no table of straight segments gives its 16-bit results")
