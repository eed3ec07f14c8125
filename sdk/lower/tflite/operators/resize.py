"""Resizing images."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from tosa.ResizeMode import ResizeMode

from armsdk.lower.tflite.operators.importer import IMPORTS, Importer, offset_of, require_codes
from armsdk.lower.tflite.operators.layers import POINTWISE, convolve, in_32_bits
from armsdk.lower.tflite.operators.movement import NpuMoves
from armsdk.lower.tflite.operators.scaling import Factor, clamped, scaled
from armsdk.spec.npu import Family
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.movement import nearest_positions, take_each
from armsdk.tosa import DType, Rounding, Value, constant

_U55_FACTORS = (2, 4, 8)
_FINEST_STEP = 1024  # LiteRT keeps 10 bits of a position.


class _Axis(NamedTuple):
    """Output i lies at (i * step + offset) / unit in the input."""

    unit: int
    step: int
    offset: int


def _axes(operator: Operator, x: Tensor) -> list[_Axis]:
    axes = []
    for before, after in zip(x.shape[1:3], operator.output.shape[1:3], strict=True):
        ends = bool(operator.option("alignCorners")) and after > 1
        step = Fraction(before - ends, after - ends)
        offset = (step - 1) / 2 if operator.option("halfPixelCenters") else 0
        unit = 2 * step.denominator
        axes.append(_Axis(unit, int(step * unit), int(offset * unit)))
    return axes


def _resized(
    b: Importer, value: Value, size: Sequence[int], axes: Sequence[_Axis], dtype: DType
) -> Value:
    pairs = zip(axes, value.shape[1:3], size, strict=True)
    borders = [(n - 1) * a.step - (old - 1) * a.unit + a.offset for a, old, n in pairs]
    settings = [x for a in axes for x in a[:2]], [a.offset for a in axes], borders
    mode = ResizeMode.NEAREST if dtype is value.dtype else ResizeMode.BILINEAR
    operands = [value, *(constant(numbers, DType.SHAPE) for numbers in settings)]
    return b.add("RESIZE", operands, dtype, (value.shape[0], *size, value.shape[3]), mode=mode)


def _enlarged(b: Importer, value: Value, factors: Sequence[int]) -> Value:
    """Repeat each pixel."""
    batch, height, width, depth = value.shape
    size = height * factors[0], width * factors[1]
    if factors[0] == factors[1] in _U55_FACTORS and height * width > 1:
        return _resized(b, value, size, [_Axis(2 * f, 2, 1 - f) for f in factors], value.dtype)
    value = b.tile(b.reshape(value, (batch, height, width, depth)), (1, 1, 1, factors[1]))
    value = b.tile(b.reshape(value, (batch, height, size[1], depth)), (1, 1, factors[0], 1))
    return b.reshape(value, (batch, *size, depth))


@IMPORTS.of("RESIZE_NEAREST_NEIGHBOR")
def nearest(b: Importer, operator: Operator, x: Tensor, _size: Tensor) -> Value:
    wanted, size = nearest_positions(operator), operator.output.shape[1:3]
    axes = _axes(operator, x)
    if not operator.option("alignCorners") and not operator.option("halfPixelCenters"):
        axes = [axis._replace(offset=-axis.unit // 2) for axis in axes]  # LiteRT rounds down.
    found = [
        ((np.arange(n) * a.step + a.offset + a.unit // 2) // a.unit).clip(0, old - 1).tolist()
        for a, old, n in zip(axes, x.shape[1:3], size, strict=True)
    ]
    if b.family is Family.U85 and found == wanted and all(axis.step for axis in axes):
        return _resized(b, b[x], size, axes, b[x].dtype)
    factors = [int(np.bincount(positions).max()) for positions in wanted]
    kept = [
        [p * f + (f - ps.count(0) if p == 0 else 0) + i - ps.index(p) for i, p in enumerate(ps)]
        for ps, f in zip(wanted, factors, strict=True)
    ]
    result: Value = take_each(NpuMoves(b), _enlarged(b, b[x], factors), [range(x.shape[0]), *kept])
    return result


@IMPORTS.of("RESIZE_BILINEAR")
def bilinear(b: Importer, operator: Operator, x: Tensor, _size: Tensor) -> Value:
    """LiteRT takes ties away from the zero of the codes as they are stored."""
    require_codes(x)
    value, shape, axes = b[x], operator.output.shape, _axes(operator, x)
    if x.shape[1:3] in ((1, 1), shape[1:3]):
        return _enlarged(b, value, np.floor_divide(shape[1:3], x.shape[1:3]).tolist())
    if any(_FINEST_STEP % axis.unit for axis in axes):
        raise ValueError("it does not enlarge by a power of two")
    zero, area = -offset_of(x), axes[0].unit * axes[1].unit
    if b.family is not Family.U85:
        if any(axis.step != 2 or axis.unit > 2 * max(_U55_FACTORS) for axis in axes):
            raise ValueError("it does not enlarge by 2, 4 or 8")
        sums = in_32_bits(b, _smoothed(b, value, zero, shape, axes))
        return scaled(b, sums, value.dtype, Factor.rounding_once(1 / area), (0, zero))

    def with_ties_up(codes: Value) -> Value:
        wide = DType.INT32 if codes.dtype is DType.INT8 else DType.INT48
        scale = Factor.of(1 / area)._replace(rounding=Rounding.SINGLE)
        return scaled(b, _resized(b, codes, shape[1:3], axes, wide), codes.dtype, scale)

    if zero:  # No code of uint8 is negative.
        return with_ties_up(value)
    # The NPU's resize takes ties up, so the negative part comes from the codes' complements.
    top = value.dtype.maximum
    above = clamped(b, with_ties_up(value), 0, top)
    below = b.add("BITWISE_NOT", [clamped(b, with_ties_up(b.add("BITWISE_NOT", [value])), -1, top)])
    return b.binary("BITWISE_OR", above, below)


def _smoothed(
    b: Importer, value: Value, zero: int, shape: Sequence[int], axes: Sequence[_Axis]
) -> Value:
    """Linear interpolation is a moving average of repeated pixels."""
    factors = [axis.unit // 2 for axis in axes]
    value = _enlarged(b, value, factors)
    taps, positions = [], [np.arange(shape[0])]
    for axis, factor, size, old in zip(axes, factors, shape[1:3], value.shape[1:3], strict=True):
        taps.append(np.convolve([1, 1] if axis.offset % 2 else [2], np.ones(factor)))
        positions.append((np.arange(size + len(taps[-1]) - 1) + axis.offset // 2).clip(0, old - 1))
    weights = constant(np.outer(*taps)[..., None, None].repeat(shape[3], 2), DType.INT8)
    operands = take_each(NpuMoves(b), value, positions), weights
    return convolve(b, "DEPTHWISE_CONV2D", operands, (zero, 0), shape, **POINTWISE)
