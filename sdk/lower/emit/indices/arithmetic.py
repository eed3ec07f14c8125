"""TOSA's integer operators as expressions. The result of any other is only known by its range."""

import math
from collections.abc import Sequence

import numpy as np

from armsdk.lower.emit.indices.terms import Expression, combine, constant, elementwise, filled, view
from armsdk.program.guards import TermKind
from armsdk.tosa import DType, Operator, Rounding, Value

Shape = Sequence[int]

_BINARY: dict[str, TermKind] = {
    "ADD": "add",
    "SUB": "subtract",
    "INTDIV": "divide",
    "MINIMUM": "minimum",
    "MAXIMUM": "maximum",
    "EQUAL": "equal",
    "GREATER": "greater",
    "BITWISE_AND": "and",
    "BITWISE_OR": "or",
    "BITWISE_XOR": "xor",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
    "LOGICAL_XOR": "xor",
    "SELECT": "select",
}
_REDUCTIONS: dict[str, TermKind] = {
    "REDUCE_SUM": "sum",
    "REDUCE_MIN": "least",
    "REDUCE_ALL": "least",
    "REDUCE_MAX": "greatest",
    "REDUCE_ANY": "greatest",
}
_MOVES = ("RESHAPE", "IDENTITY", "TRANSPOSE", "SLICE", "TILE", "REVERSE", "CONCAT", "PAD", "GATHER")
_SHIFTS = ("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT")
_UNARY = ("ABS", "NEGATE", "LOGICAL_NOT", "BITWISE_NOT", "CLAMP", "CAST", "RESCALE", "TABLE")
KNOWN = frozenset({*_BINARY, *_REDUCTIONS, *_MOVES, *_SHIFTS, *_UNARY, "MUL", "GREATER_EQUAL"})


def unknown(value: Value) -> Expression:
    return Expression(None, value.count, value.dtype.minimum, value.dtype.maximum)


def express(operator: Operator, operands: Sequence[Expression]) -> Expression:
    """The result as if nothing overflowed, for an operator of a `KNOWN` kind."""
    kind, result = operator.kind, operator.output
    if kind in _MOVES:
        return _moved(operator, operands)
    if kind in _REDUCTIONS:
        shape, axis = operator.inputs[0].shape, operator.attributes["axis"]
        order = [*range(axis), *range(axis + 1, len(shape)), axis]
        return combine(_REDUCTIONS[kind], result.count, [_permuted(operands[0], shape, order)])
    if kind in _UNARY:
        return _unary(operator, operands) or unknown(result)
    pairs = list(zip(operands, operator.inputs, strict=True))[: 2 + (kind == "SELECT")]
    spread = [_broadcast(x, value.shape, result.shape) for x, value in pairs]
    if kind in _BINARY:
        return elementwise(_BINARY[kind], *spread)
    a, b = spread
    if kind == "GREATER_EQUAL":
        return elementwise("xor", elementwise("greater", b, a), 1)
    if kind == "MUL":
        return _rounded(elementwise("multiply", a, b), operands[2].low)
    if b.low != b.high or not 0 <= b.low < 32:
        return unknown(result)
    if kind == "LOGICAL_LEFT_SHIFT":
        return elementwise("multiply", a, 1 << b.low)
    return _rounded(a, b.low) if operator.attributes["round"] else elementwise("shift", a, b)


def _unary(operator: Operator, operands: Sequence[Expression]) -> Expression | None:
    x, settings, dtype = operands[0], operator.attributes, operator.output.dtype
    match operator.kind:
        case "ABS":
            return elementwise("maximum", elementwise("maximum", x, _negated(x)), 0)
        case "NEGATE":
            result = elementwise("add", _negated(x), operands[1].low + operands[2].low)
            return result if dtype is DType.INT32 else _saturated(result, dtype)
        case "LOGICAL_NOT":
            return elementwise("xor", x, 1)
        case "BITWISE_NOT":
            return elementwise("subtract", _negated(x), 1)
        case "CLAMP":
            return _clamped(x, int(settings["min_val"]), int(settings["max_val"]))
        case "CAST" if dtype is DType.BOOL:
            return elementwise("xor", elementwise("equal", x, 0), 1)
        case "CAST" if x.lies_within(dtype.minimum, dtype.maximum):
            return x
        case "CAST":
            bits = elementwise("and", elementwise("subtract", x, dtype.minimum), 2**dtype.bits - 1)
            return elementwise("add", bits, dtype.minimum)
        case "TABLE" if operator.inputs[0].dtype is DType.INT8:
            return combine("take", x.count, [operands[1], elementwise("add", x, 128)])
        case "RESCALE":
            return _rescaled(operator, operands)
    return None


def _rescaled(operator: Operator, operands: Sequence[Expression]) -> Expression | None:
    x, multiplier, shift, zero_in, zero_out = operands
    settings = operator.attributes
    rounds_twice = settings["rounding_mode"] != Rounding.SINGLE and shift.high > 31
    is_unsigned = settings["input_unsigned"] or settings["output_unsigned"]
    if rounds_twice or is_unsigned or multiplier.count > 1 or not x.lies_within(-(2**31), 2**31):
        return None
    product = elementwise("multiply", elementwise("subtract", x, zero_in.low), multiplier.low)
    result = elementwise("add", _rounded(product, shift.low), zero_out.low)
    return _saturated(result, operator.output.dtype)


def _moved(operator: Operator, operands: Sequence[Expression]) -> Expression:
    x, shape, result = operands[0], operator.inputs[0].shape, operator.output
    axes = _axes(shape)
    match operator.kind:
        case "TRANSPOSE":
            return _permuted(x, shape, operator.attributes["perms"])
        case "SLICE":
            strides = [stride for _, stride in axes]
            offset = int(np.dot(operator.inputs[1].integers, strides))
            return view(x, offset, list(zip(result.shape, strides, strict=True)))
        case "TILE":
            repeats = zip(operator.inputs[1].integers, axes, strict=True)
            return view(x, 0, [part for times, axis in repeats for part in ((times, 0), axis)])
        case "REVERSE":
            length, stride = axes[operator.attributes["axis"]]
            axes[operator.attributes["axis"]] = length, -stride
            return view(x, (length - 1) * stride, axes)
        case "CONCAT":
            return _joined(operands, result.shape, operator.attributes["axis"])
        case "PAD":
            padded, amounts = list(shape), operator.inputs[1].integers
            for axis in range(len(shape)):
                ends, across = amounts[2 * axis : 2 * axis + 2], x.count // padded[axis]
                before, after = (filled(operands[2].low, n * across) for n in ends)
                padded[axis] += sum(ends)
                x = _joined([before, x, after], padded, axis)
            return x
        case "GATHER":
            (batches, rows, width), picks = shape, result.shape[1]
            starts = _broadcast(operands[1], (batches, picks, 1), result.shape)
            others = np.arange(batches)[:, None, None] * rows * width + np.arange(width)
            rest = _broadcast(constant(others), others.shape, result.shape)
            places = elementwise("add", elementwise("multiply", starts, width), rest)
            return combine("take", result.count, [x, places])
    return x


def _joined(parts: Sequence[Expression], shape: Shape, axis: int) -> Expression:
    """With the outer axes moved inwards, each part is one block of the result."""
    outer, count = math.prod(shape[:axis]), math.prod(shape)
    blocks = [_permuted(x, (outer, x.count // outer), (1, 0)) for x in parts if x.count]
    if len(blocks) == 1:
        return next(x for x in parts if x.count)
    return _permuted(combine("join", count, blocks), (count // outer, outer), (1, 0))


def _axes(shape: Shape) -> list[tuple[int, int]]:
    return [(length, math.prod(shape[axis + 1 :])) for axis, length in enumerate(shape)]


def _permuted(x: Expression, shape: Shape, order: Sequence[int]) -> Expression:
    return view(x, 0, [_axes(shape)[axis] for axis in order])


def _broadcast(x: Expression, shape: Shape, target: Shape) -> Expression:
    pairs = zip(_axes(shape), target, strict=True)
    return view(x, 0, [(length, stride * (own > 1)) for (own, stride), length in pairs])


def _negated(x: Expression) -> Expression:
    return elementwise("multiply", x, -1)


def _rounded(x: Expression, shift: int) -> Expression:
    return elementwise("shift", elementwise("add", x, 1 << shift >> 1), shift)


def _clamped(x: Expression, low: int, high: int) -> Expression:
    return (
        x
        if x.lies_within(low, high)
        else elementwise("minimum", elementwise("maximum", x, low), high)
    )


def _saturated(x: Expression, dtype: DType) -> Expression:
    return _clamped(x, dtype.minimum, dtype.maximum)
