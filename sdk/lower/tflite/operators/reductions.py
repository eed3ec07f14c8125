"""Operators that reduce axes."""

import math
from collections.abc import Sequence

import numpy as np

from armsdk.lower.tflite.operators.elementwise import is_wide
from armsdk.lower.tflite.operators.importer import IMPORTS, Importer, require_codes, zero_of
from armsdk.lower.tflite.operators.layers import POINTWISE, convolve, in_32_bits
from armsdk.lower.tflite.operators.scaling import Factor, centred, codes_of
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import fixed_axes, fixed_axis
from armsdk.tosa import DType, Value, constant

_LONGEST_KERNEL = 64


def _reduced(b: Importer, kind: str, value: Value, axes: Sequence[int]) -> Value:
    for axis in reversed(axes):
        if value.shape[axis] > 1:
            shape = (*value.shape[:axis], 1, *value.shape[axis + 1 :])
            value = b.add(kind, [value], shape=shape, axis=axis)
    return value


@IMPORTS.of("REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN")
def extreme(b: Importer, operator: Operator, x: Tensor, along: Tensor) -> Value:
    return _reduced(b, operator.kind, b[x], fixed_axes(along, len(x.shape)))


@IMPORTS.of("ARG_MAX")
def position_of_maximum(b: Importer, _: Operator, x: Tensor, along: Tensor) -> Value:
    axis, value = fixed_axis(along, len(x.shape)), b[x]
    if value.dtype not in (DType.INT8, DType.INT16):
        raise ValueError("the NPU searches only 8 or 16 bits")
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    shape = (1, outer, x.shape[axis], inner) if inner > 1 else (1, 1, outer, x.shape[axis])
    axis = 2 if inner > 1 else 3
    result = shape[:axis] + shape[axis + 1 :]
    return b.add("ARGMAX", [b.reshape(value, shape)], DType.INT32, result, axis=axis)


@IMPORTS.of("MEAN", "SUM")
def total(b: Importer, operator: Operator, x: Tensor, along: Tensor) -> Value:
    axes, output = fixed_axes(along, len(x.shape)), operator.output
    if is_wide(x) and operator.kind == "SUM":
        return _reduced(b, "REDUCE_SUM", b[x], axes)
    require_codes(x, output)
    scale = Factor.of(x.scale / output.scale)
    if operator.kind == "MEAN":
        count = math.prod(x.shape[axis] for axis in axes)
        lift = min(count.bit_length() - 1, 62 - int(scale.shift[0]))
        scale = Factor((scale.multiplier << lift) // count, scale.shift + lift)
    return codes_of(b, output, _sums(b, x, axes), scale)


def _sums(b: Importer, x: Tensor, axes: Sequence[int]) -> Value:
    """Neighbouring axes before the channels are one pass of a depthwise convolution."""
    first, end = min(axes, default=0), max(axes, default=0) + 1
    taps, depth = (1, *x.shape[first:end])[-2:], math.prod(x.shape[end:])
    if end - first != len(axes) or len(axes) > 2 or depth == 1 or max(taps) > _LONGEST_KERNEL:
        return _reduced(b, "REDUCE_SUM", centred(b, x, b[x]), axes)
    outer = math.prod(x.shape[:first])
    shape = (outer, *taps, depth) if len(axes) == 2 else (1, outer, taps[1], depth)
    operands = b.reshape(b[x], shape), constant(np.ones((*taps, depth, 1)), DType.INT8)
    result = (shape[0], shape[1] - taps[0] + 1, 1, depth)
    sums = convolve(b, "DEPTHWISE_CONV2D", operands, (zero_of(x), 0), result, **POINTWISE)
    return in_32_bits(b, sums)
