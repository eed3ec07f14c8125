"""Convolutions, matrix products and pools."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armsdk.lower.tflite.operators.importer import (
    IMPORTS,
    Importer,
    require_codes,
    type_of,
    zero_of,
    zero_operand,
)
from armsdk.lower.tflite.operators.scaling import UNIT, Scale, activated, finished, scaled
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import dilation, fixed, overhang, pool_size, strides
from armsdk.tosa import DType, Value, constant

POINTWISE = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}


def convolve(
    b: Importer,
    kind: str,
    operands: tuple[Value, Value],
    zeros: tuple[int, int],
    shape: Sequence[int],
    bias: Array | None = None,
    **window: Any,
) -> Value:
    """The sums of an image and weights."""
    wide = DType.INT32 if operands[0].dtype is DType.INT8 else DType.INT48
    offsets = constant(np.zeros(shape[3]) if bias is None else bias, wide)
    points = [constant([zero], x.dtype) for zero, x in zip(zeros, operands, strict=True)]
    return b.add(kind, [*operands, offsets, *points], wide, shape, acc_type=wide, **window)


def in_32_bits(b: Importer, sums: Value, dropped_bits: int = 0) -> Value:
    """So that their scale can have 31 bits."""
    if sums.dtype is DType.INT32:
        return sums
    return scaled(b, sums, DType.INT32, UNIT._replace(shift=UNIT.shift + dropped_bits))


def _factors(operator: Operator, x: Tensor, weights: Tensor) -> Array:
    require_codes(x, operator.output)
    if type_of(weights) is not DType.INT8 or len(set(weights.zero_points)) != 1:
        raise ValueError("its weights are not quantized to 8 bits round one zero point")
    return np.multiply(x.scale, weights.scales) / operator.output.scale


def _bias(bias: Tensor | None) -> Array | None:
    return np.ravel(fixed(bias)) if bias else None


def _finish_convolution(
    b: Importer, operator: Operator, sums: Value, factors: Array, bias: Tensor | None
) -> Value:
    """With a 32-bit bias, LiteRT sums in 32 bits."""
    is_narrow = bias is not None and bias.dtype == np.int32
    return finished(b, operator, in_32_bits(b, sums) if is_narrow else sums, Scale.of(factors))


def _read_part(
    b: Importer, operator: Operator, x: Tensor, taps: Sequence[int]
) -> tuple[Value, dict[str, Any]]:
    """TOSA wants windows that end with the image. Also gives their padding and strides."""
    pairs = np.array(overhang(operator, x.shape, operator.output.shape, taps))
    size = tuple((x.shape + pairs[:, 1].clip(max=0)).tolist())
    image = b[x] if size == x.shape else b.slice(b[x], (0, 0, 0, 0), size)
    # A lone window needs no stride, and the NPU has only small ones.
    stride = np.where(np.equal(operator.output.shape[1:3], 1), 1, strides(operator))
    return image, {
        "pad": tuple(pairs[1:3].clip(0).ravel().tolist()),
        "stride": tuple(stride.tolist()),
    }


@IMPORTS.of("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(
    b: Importer, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Value:
    factors, offsets, shape = _factors(operator, x, weights), _bias(bias), operator.output.shape
    image, window = _read_part(b, operator, x, weights.shape[1:3])
    window["dilation"] = dilation(operator)
    zeros, filters, depth = (zero_of(x), zero_of(weights)), b[weights], x.shape[3]
    if operator.kind == "DEPTHWISE_CONV_2D":
        filters = b.reshape(filters, (*weights.shape[1:3], depth, shape[3] // depth))
        sums = convolve(b, "DEPTHWISE_CONV2D", (image, filters), zeros, shape, offsets, **window)
        return _finish_convolution(b, operator, sums, factors, bias)

    groups, results = depth // weights.shape[3], []
    width = shape[3] // groups
    for group in range(groups):
        own = slice(group * width, (group + 1) * width)
        operands = image, filters
        if groups > 1:
            start, size = (0, 0, 0, group * weights.shape[3]), (*image.shape[:3], weights.shape[3])
            operands = (
                b.slice(image, start, size),
                b.slice(filters, (own.start, 0, 0, 0), (width, *weights.shape[1:])),
            )
        part = None if offsets is None else offsets[own]
        sums = convolve(b, "CONV2D", operands, zeros, (*shape[:3], width), part, **window)
        scales = factors[own] if len(factors) > 1 else factors
        results.append(_finish_convolution(b, operator, sums, scales, bias))
    return b.concat(results, 3) if groups > 1 else results[0]


@IMPORTS.of("TRANSPOSE_CONV")
def transposed_convolution(
    b: Importer,
    operator: Operator,
    _shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
) -> Value:
    factors, shape = _factors(operator, x, weights), operator.output.shape
    pairs = np.array(overhang(operator, shape, x.shape, weights.shape[1:3]))
    window = {"out_pad": tuple((-pairs[1:3]).ravel().tolist()), "stride": strides(operator)}
    operands, zeros = (b[x], b[weights]), (zero_of(x), zero_of(weights))
    sums = convolve(b, "TRANSPOSE_CONV2D", operands, zeros, shape, _bias(bias), **window)
    return _finish_convolution(b, operator, sums, factors, bias)


def _dense(
    b: Importer, x: Tensor, rows: Value, weights: Value, zero: int, bias: Array | None
) -> Value:
    """`weights` are a constant of units by depth."""
    units, depth = weights.shape
    count = rows.count // depth
    # The NPU works on blocks of several rows and columns.
    height = max(size for size in range(1, math.isqrt(count) + 1) if not count % size)
    image = b.reshape(rows, (1, height, count // height, depth))
    operands = image, b.reshape(weights, (units, 1, 1, depth))
    shape = (*image.shape[:3], units)
    return convolve(b, "CONV2D", operands, (zero_of(x), zero), shape, bias, **POINTWISE)


def _product(b: Importer, x: Tensor, y: Tensor, left: Value, right: Value) -> Value:
    if left.dtype is not right.dtype:
        raise ValueError("its computed operands have different types")
    wide = DType.INT32 if left.dtype is DType.INT8 else DType.INT48
    operands = [left, right, zero_operand(x), zero_operand(y)]
    return b.add("MATMUL", operands, wide, (*left.shape[:2], right.shape[2]))


@IMPORTS.of("FULLY_CONNECTED")
def fully_connected(
    b: Importer, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Value:
    if operator.option("weightsFormat"):
        raise ValueError("its weights are shuffled")
    factors, offsets, matrix = _factors(operator, x, weights), _bias(bias), b[weights]
    units, depth = weights.shape
    if matrix.data is None:
        rows = b.reshape(b[x], (1, b[x].count // depth, depth))
        sums = _product(
            b, x, weights, rows, b.transpose(b.reshape(matrix, (1, units, depth)), (0, 2, 1))
        )
        if offsets is not None:
            sums = b.binary("ADD", sums, constant(offsets.reshape(1, 1, -1), DType.INT32))
        return finished(b, operator, sums, Scale.rounding_once(factors))
    sums = _dense(b, x, b[x], matrix, zero_of(weights), offsets)
    reach = (np.abs(matrix.data.astype(np.int64)).sum(1) << 15) + np.abs(
        0 if offsets is None else offsets
    )
    spare = max(0, int(reach.max()).bit_length() - 31) if sums.dtype is DType.INT48 else 0
    return finished(
        b, operator, in_32_bits(b, sums, spare), Scale.rounding_once(factors * 2**spare)
    )


@IMPORTS.of("BATCH_MATMUL")
def matrix_product(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    require_codes(x, y, operator.output)
    batches = operator.output.shape[:-2]
    scale = Scale.of(float(np.float32(x.scale) * np.float32(y.scale)) / operator.output.scale)
    left, right = b.aligned(x, y)
    swapped = (*range(len(batches)), len(batches) + 1, len(batches))
    left = b.transpose(left, swapped) if operator.option("adjX") else left
    right = b.transpose(right, swapped) if operator.option("adjY") else right
    if right.data is not None and right.dtype is DType.INT8 and math.prod(right.shape[:-2]) == 1:
        matrix = b.transpose(b.reshape(right, right.shape[-2:]), (1, 0))
        return finished(b, operator, _dense(b, x, left, matrix, zero_of(y), None), scale)

    def stack(value: Value) -> Value:
        value = b.tile(value, (*np.floor_divide(batches, value.shape[:-2]).astype(int), 1, 1))
        return b.reshape(value, (math.prod(batches), *value.shape[-2:]))

    return finished(b, operator, _product(b, x, y, stack(left), stack(right)), scale)


@IMPORTS.of("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(b: Importer, operator: Operator, x: Tensor) -> Value:
    require_codes(x)
    image, window = _read_part(b, operator, x, pool_size(operator))
    window |= {"shape": operator.output.shape, "kernel": pool_size(operator)}
    if operator.kind == "MAX_POOL_2D":
        return activated(b, operator, b.add("MAX_POOL2D", [image], **window))
    return activated(b, operator, average(b, x, image, **window))


def average(b: Importer, x: Tensor, image: Value, **window: Any) -> Value:
    """LiteRT averages the codes as they are stored, and takes ties away from their zero."""
    zero = constant([zero_of(x) - x.zero_point], image.dtype)
    return b.add("AVG_POOL2D", [image, zero, zero], acc_type=DType.INT32, **window)
