"""Functions of one tensor. At 8 bits each is a table."""

import math
from dataclasses import replace

import numpy as np

from armsdk.lower.tflite.operators.elementwise import is_wide, two_slopes
from armsdk.lower.tflite.operators.importer import (
    IMPORTS,
    Importer,
    offset_of,
    require_codes,
    type_of,
    zero_of,
)
from armsdk.lower.tflite.operators.scaling import (
    UNIT,
    Factor,
    activated,
    centred,
    clamped,
    codes_of,
    scaled,
)
from armsdk.lower.tflite.operators.tables import tabulated, with_fraction
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.tables import results_of
from armsdk.tosa import DType, Rounding, Value

_TABULATED = "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOG NEG ROUND RSQRT SIN SQRT SQUARE"
_RECTIFIERS = {
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_0_TO_1": (0, 1),
    "RELU_N1_TO_1": (-1, 1),
}
# LiteRT's 16-bit tanh and sigmoid follow one table of 256 segments, in steps of these sizes.
_CURVE_STEPS_PER_UNIT, _CURVE_SEGMENT = 12288, 256


@IMPORTS.of(*_TABULATED.split())
def function(b: Importer, operator: Operator, x: Tensor) -> Value:
    output = operator.output
    if not is_wide(x):
        require_codes(x, output)
    if x.dtype.itemsize == 1 or operator.kind not in ("ABS", "NEG"):
        return tabulated(b, operator, x)
    value = b[x] if is_wide(x) else centred(b, x, b[x])
    if operator.kind == "NEG":
        value, scale = b.binary("SUB", b.scalar(0, like=value), value), UNIT
    else:
        value, scale = b.add("ABS", [value]), Factor.of(x.scale / output.scale)
    return value if is_wide(x) else codes_of(b, output, value, scale)


@IMPORTS.of("LOOKUP")
def look_up(b: Importer, operator: Operator, x: Tensor, _table: Tensor) -> Value:
    return tabulated(b, operator, x)


@IMPORTS.of(*_RECTIFIERS)
def rectifier(b: Importer, operator: Operator, x: Tensor) -> Value:
    require_codes(x, operator.output)
    value = _requantized(b, x, operator.output, x.scale / operator.output.scale)
    return activated(b, operator, value, _RECTIFIERS[operator.kind])


@IMPORTS.of("QUANTIZE")
def requantize(b: Importer, operator: Operator, x: Tensor) -> Value:
    output = operator.output
    if x.dtype == np.int16 and x.grid and x.zero_point:  # As a softmax of bytes gives them.
        value = b.binary("SUB", scaled(b, b[x], DType.INT32), x.zero_point)
        value = scaled(b, value, DType.INT32, Factor.of(x.scale / output.scale))
        return scaled(b, b.binary("ADD", value, zero_of(output)), type_of(output))
    require_codes(x)
    return _requantized(b, x, output, x.scale / output.scale)


def _requantized(b: Importer, x: Tensor, output: Tensor, factor: float) -> Value:
    if (type_of(x), zero_of(x), factor) == (type_of(output), zero_of(output), 1):
        return b[x]
    if zero_of(output) and type_of(output) is not DType.INT8:
        raise ValueError("its wide result has a zero point")
    return codes_of(b, output, b[x], Factor.of(factor), zero_of(x))


@IMPORTS.of("CAST")
def cast(b: Importer, operator: Operator, x: Tensor) -> Value:
    value, output = b.low_half(x), operator.output
    dtype = type_of(output)
    if x.dtype == np.int64 and output.dtype != np.int32:
        raise ValueError("the NPU has no int64")
    if offset_of(x):
        value = scaled(b, value, DType.INT32, zeros=(-offset_of(x), 0))
    if offset_of(output):  # The cast then wraps it into the right place.
        wide = value if value.dtype is DType.INT32 else b.add("CAST", [value], DType.INT32)
        value = b.binary("SUB", wide, offset_of(output))
    return value if value.dtype is dtype else b.add("CAST", [value], dtype)


@IMPORTS.of("LEAKY_RELU", "PRELU")
def leaky(b: Importer, operator: Operator, x: Tensor, slopes: Tensor | None = None) -> Value:
    require_codes(x, operator.output)
    has_one_slope = not slopes or (slopes.data is not None and not np.ptp(slopes.data.astype(int)))
    if x.dtype.itemsize > 1 or not has_one_slope or x.shape != operator.output.shape:
        return two_slopes(b, operator, x, slopes)
    if slopes and slopes.data is not None:
        slope = replace(slopes, shape=(1,), data=slopes.data.ravel()[:1])
        operator = replace(operator, inputs=(x, slope))
    return tabulated(b, operator, x)


@IMPORTS.of("LOGISTIC", "TANH")
def curve(b: Importer, operator: Operator, x: Tensor) -> Value:
    """At 16 bits the NPU's own curves are out of TOSA's reach, so this is their arithmetic."""
    require_codes(x, operator.output)
    if x.dtype.itemsize == 1:
        return tabulated(b, operator, x)
    factor = x.scale * _CURVE_STEPS_PER_UNIT
    shift = max(0, 15 - math.frexp(factor)[1])
    scale = Factor.of(int(factor * 2**shift) / 2**shift)._replace(rounding=Rounding.SINGLE)
    steps = scaled(b, b[x], DType.INT32, scale)
    sign, size = clamped(b, steps, -1, 1), b.add("ABS", [steps])
    knots = _tanh_knots(operator, x)

    def follow(position: Value) -> Value:
        """Gives 2**22 less than tanh in 23 bits of fraction."""
        index = scaled(b, b.binary("SUB", position, 1 << 15), DType.INT16)
        return with_fraction(b, index, knots)

    def rounded(value: Value, bits: int) -> Value:
        return b.binary("ARITHMETIC_RIGHT_SHIFT", value, bits, round=True)

    if operator.kind == "TANH":
        magnitude = b.binary("ADD", rounded(follow(size), 8), 1 << 14)
        return scaled(b, b.multiply(magnitude, sign), DType.INT16)
    # sigmoid(x) is (1 + tanh(x / 2)) / 2. An odd position lies between two of the table's.
    upper = rounded(size, 1)
    total = b.binary("ADD", follow(upper), follow(b.binary("SUB", size, upper)))
    magnitude = b.binary("MINIMUM", b.binary("ADD", rounded(total, 10), 1 << 13), (1 << 14) - 1)
    return scaled(b, b.binary("ADD", b.multiply(magnitude, sign), 1 << 14), DType.INT16)


def _tanh_knots(operator: Operator, x: Tensor) -> Array:
    """LiteRT's table, at twice its scale and with a knot halfway along each segment."""
    scale = float(np.float32(_CURVE_SEGMENT / _CURVE_STEPS_PER_UNIT * (1 + 2**-20)))
    at_knots = replace(x, scales=(scale,))
    tanh = Operator.builtin("TANH", (at_knots,), operator.output)
    points = results_of(tanh, at_knots, np.arange(257))
    return np.interp(np.arange(513), 2 * np.arange(257), 2 * points).astype(np.int64) - (1 << 15)
