"""Operators of two or three tensors that broadcast."""

import math

import numpy as np

from armsdk.lower.tflite.operators.importer import (
    IMPORTS,
    Importer,
    require_codes,
    type_of,
    zero_of,
)
from armsdk.lower.tflite.operators.scaling import (
    UNIT,
    Factor,
    centred,
    finished,
    scaled,
)
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tosa import DType, Rounding, Value

# By how many bits LiteRT lifts the operands before it scales them.
_SUM_LIFTS = {DType.INT8: 20, DType.INT16: 15}
_DIFFERENCE_LIFT, _COMPARISON_LIFT = 7, 8
_NUDGES = [0, *(sign * round(1.3**power) for power in range(48) for sign in (1, -1))]

# The TOSA operator, whether its operands are swapped, and whether its answer is negated.
_COMPARISONS = {
    "EQUAL": ("EQUAL", False, False),
    "NOT_EQUAL": ("EQUAL", False, True),
    "GREATER": ("GREATER", False, False),
    "GREATER_EQUAL": ("GREATER_EQUAL", False, False),
    "LESS": ("GREATER", True, False),
    "LESS_EQUAL": ("GREATER_EQUAL", True, False),
}


def is_wide(x: Tensor) -> bool:
    """Plain integers are sizes and indices, which the CPU checks as it computes them."""
    return x.dtype == np.int32 and bool(x.scales)


def _all_codes(x: Tensor) -> Array:
    return np.arange(type_of(x).minimum, type_of(x).maximum + 1) - zero_of(x)


def _at_once(scale: Factor, lift: int) -> Factor:
    return Factor(scale.multiplier, scale.shift - lift, Rounding.SINGLE)


def _lifted(b: Importer, x: Tensor, value: Value, lift: int, scale: Factor) -> Value:
    """LiteRT shifts left and then rounds twice. One rescale does that only for some scales."""
    codes = _all_codes(x)
    if np.array_equal(_at_once(scale, lift).apply(codes), scale.apply(codes << lift)):
        return centred(b, x, value, _at_once(scale, lift))
    wide = centred(b, x, value)
    return scaled(b, b.multiply(wide, b.scalar(1 << lift, like=wide)), DType.INT32, scale)


def _single_pass(
    operator: Operator, x: Tensor, y: Tensor, scales: list[Factor]
) -> list[Factor] | None:
    """Scales with which one NPU operation gives LiteRT's sum for every pair of 8-bit codes.

    Like `scales`, they are those of the two operands and of the result.
    """
    lift, output = _SUM_LIFTS[DType.INT8], _all_codes(operator.output)
    combine = np.add if operator.kind == "ADD" else np.subtract

    def sums(chosen: list[Factor], shift: int) -> Array:
        left, right = (
            chosen[0].apply(_all_codes(x) << shift),
            chosen[1].apply(_all_codes(y) << shift),
        )
        return chosen[2].apply(combine.outer(left, right)).clip(output[0], output[-1])

    if x.scale == y.scale:  # An Ethos-U55 cannot lift both by so much.
        start, nudged = [UNIT, UNIT, _at_once(scales[2], lift - 1)], 2
    else:
        start = [_at_once(scales[0], lift), _at_once(scales[1], lift), scales[2]]
        nudged = int(y.scale < x.scale)
    exact = sums(scales, lift)
    for nudge in _NUDGES:
        chosen, multiplier = list(start), start[nudged].multiplier + nudge
        chosen[nudged] = start[nudged]._replace(multiplier=multiplier)
        if multiplier < 2**31 and np.array_equal(sums(chosen, 0), exact):
            return chosen
    return None


@IMPORTS.of("ADD", "SUB")
def add(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    left, right = b.aligned(x, y)
    if is_wide(x):
        return _plain(b, operator, b.binary(operator.kind, left, right))
    output = operator.output
    require_codes(x, y, output)
    are_powers = all(math.frexp(t.scale)[0] == 0.5 for t in (x, y, output))
    if left.dtype is DType.INT16 and are_powers and operator.option("potScaleInt16"):
        left, right = (
            centred(
                b,
                t,
                scaled(b, value, DType.INT16, Factor.rounding_once(t.scale / output.scale)),
            )
            for t, value in ((x, left), (y, right))
        )
        return finished(b, operator, b.binary(operator.kind, left, right), UNIT)

    lift, common = _SUM_LIFTS[left.dtype], 2 * max(x.scale, y.scale)
    scales = [Factor.of(t.scale / common) for t in (x, y)]
    result = Factor.of(common / 2**lift / output.scale)
    if left.dtype is DType.INT8 and (single := _single_pass(operator, x, y, [*scales, result])):
        left, right, result = (
            centred(b, x, left, single[0]),
            centred(b, y, right, single[1]),
            single[2],
        )
    else:
        left, right = _lifted(b, x, left, lift, scales[0]), _lifted(b, y, right, lift, scales[1])
    return finished(b, operator, b.binary(operator.kind, left, right), result)


def _plain(b: Importer, operator: Operator, value: Value) -> Value:
    if operator.option("fusedActivationFunction") not in (0, 1):
        raise ValueError("its fused activation is not a ReLU")
    return b.binary("MAXIMUM", value, 0) if operator.option("fusedActivationFunction") else value


@IMPORTS.of("MUL")
def multiply(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    left, right = b.aligned(x, y)
    if is_wide(x):
        return _plain(b, operator, b.multiply(left, right))
    require_codes(x, y, operator.output)
    product = b.multiply(centred(b, x, left), centred(b, y, right))
    return finished(b, operator, product, Factor.of(x.scale * y.scale / operator.output.scale))


@IMPORTS.of("DIV")
def divide(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    if not is_wide(x):
        raise ValueError("the NPU divides only 32-bit integers")
    return _plain(b, operator, b.binary("INTDIV", *b.aligned(x, y)))


@IMPORTS.of("SQUARED_DIFFERENCE")
def squared_difference(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    require_codes(x, y, operator.output)
    lift, common = _DIFFERENCE_LIFT * (x.dtype.itemsize == 1), 2 * max(x.scale, y.scale)
    pairs = zip((x, y), b.aligned(x, y), strict=True)
    left, right = (_lifted(b, t, value, lift, Factor.of(t.scale / common)) for t, value in pairs)
    difference = b.binary("SUB", left, right)
    scale = Factor.of(common**2 / 4**lift / operator.output.scale)
    return finished(b, operator, b.multiply(difference, difference), scale)


@IMPORTS.of("MAXIMUM", "MINIMUM")
def extreme(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    left, right = b.aligned(x, y)
    if is_wide(x):
        return b.binary(operator.kind, left, right)
    require_codes(x, y)
    wide = b.binary(operator.kind, scaled(b, left, DType.INT32), scaled(b, right, DType.INT32))
    return scaled(b, wide, left.dtype)


def two_slopes(b: Importer, operator: Operator, x: Tensor, slopes: Tensor | None = None) -> Value:
    """PRELU and LEAKY_RELU, as the sum of the parts on either side of zero."""
    output = operator.output
    require_codes(x, output, *filter(None, [slopes]))
    if slopes and slopes.dtype.itemsize > 1:
        raise ValueError("LiteRT takes only 8-bit slopes")
    value, *factors = b.aligned(x, *filter(None, [slopes]))
    zero, dtype = zero_of(x), value.dtype
    above = b.add("CLAMP", [value], min_val=zero, max_val=dtype.maximum)
    below = b.add("CLAMP", [value], min_val=dtype.minimum, max_val=zero)
    above = scaled(b, above, DType.INT16, Factor.of(x.scale / output.scale), (zero, 0))
    slope = slopes.scale if slopes else operator.option("alpha")
    scale = Factor.of(abs(x.scale * slope / output.scale))
    if slopes:
        below, zero = b.multiply(centred(b, x, below), centred(b, slopes, factors[0])), 0
    below = scaled(b, below, DType.INT16, scale, (zero, 0))
    parts = (scaled(b, part, DType.INT32) for part in (above, below))
    return finished(b, operator, b.binary("SUB" if slope < 0 else "ADD", *parts), UNIT)


@IMPORTS.of(*_COMPARISONS)
def compare(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    kind, swaps, negates = _COMPARISONS[operator.kind]
    operands = b.aligned(x, y)
    if not is_wide(x):
        require_codes(x, y)
        # LiteRT orders 16-bit codes as they are, whatever their scales.
        is_scaled = x.dtype.itemsize == 1 or kind == "EQUAL"
        operands = [
            _lifted(b, t, v, _COMPARISON_LIFT, Factor.of(t.scale))
            if is_scaled
            else centred(b, t, v)
            for t, v in zip((x, y), operands, strict=True)
        ]
    shape = np.broadcast_shapes(*(value.shape for value in operands))
    truth = b.add(kind, operands[::-1] if swaps else operands, DType.BOOL, shape)
    return b.add("LOGICAL_NOT", [truth]) if negates else truth


@IMPORTS.of("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
def logical(b: Importer, operator: Operator, *inputs: Tensor) -> Value:
    return b.add(operator.kind, b.aligned(*inputs), shape=operator.output.shape or (1,))


@IMPORTS.of("SELECT", "SELECT_V2")
def select(b: Importer, operator: Operator, condition: Tensor, x: Tensor, y: Tensor) -> Value:
    mask, *choices = b.aligned(condition, x, y)
    if operator.kind == "SELECT":  # Its condition may cover the first axis alone.
        mask = b.reshape(mask, condition.shape + (1,) * (len(mask.shape) - len(condition.shape)))
    return b.add("SELECT", [mask, *choices], type_of(x), operator.output.shape or (1,))
