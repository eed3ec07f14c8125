"""Convolutions, matrix products and pools."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from armsdk.lower.tflite.operators.importer import (
    IMPORTS,
    Importer,
    offset_of,
    require_codes,
    type_of,
    zero_of,
    zero_operand,
)
from armsdk.lower.tflite.operators.scaling import UNIT, Factor, activated, finished, scaled
from armsdk.program.plan import Array
from armsdk.spec.npu import Family
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import dilation, fixed, overhang, pool_size, strides
from armsdk.tosa import DType, Value, constant

_SHALLOW = 32  # Up to so many channels, an Ethos-U85 takes four taps as fast as one.
POINTWISE: dict[str, Any] = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}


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


def as_image(rows: int, depth: int) -> tuple[int, ...]:
    """The NPU works on blocks of several rows and columns."""
    height = max(size for size in range(1, math.isqrt(rows) + 1) if not rows % size)
    return 1, height, rows // height, depth


def in_32_bits(b: Importer, sums: Value, dropped_bits: int = 0) -> Value:
    """So that their scale can have 31 bits."""
    if sums.dtype is DType.INT32:
        return sums
    narrow = scaled(b, sums, DType.INT32, UNIT._replace(shift=UNIT.shift + dropped_bits))
    if b.family is Family.U85 and not dropped_bits:  # Vela would merge the next scale in, wrongly.
        return b.binary("MAXIMUM", narrow, DType.INT32.minimum)
    return narrow


def _factors(operator: Operator, x: Tensor, weights: Tensor) -> Array:
    require_codes(x, operator.output)
    if type_of(weights) is not DType.INT8 or len(set(weights.zero_points)) != 1:
        raise ValueError("its weights are not quantized to 8 bits round one zero point")
    return np.array([x.scale * scale / operator.output.scale for scale in weights.scales])


def _bias(bias: Tensor | None) -> Array | None:
    return np.ravel(fixed(bias)) if bias else None


def _finish_convolution(
    b: Importer, operator: Operator, sums: Value, factors: Array, bias: Tensor | None
) -> Value:
    """With a 32-bit bias, LiteRT sums in 32 bits."""
    is_narrow = bias is not None and bias.dtype == np.int32
    return finished(b, operator, in_32_bits(b, sums) if is_narrow else sums, Factor.of(factors))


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
    zeros, filters, depth = (zero_of(x), zero_of(weights)), b[weights], x.shape[3]
    skips = (
        weights.shape[1:3] == (1, 1)
        and strides(operator) == (2, 2)
        and dilation(operator) == (1, 1)
    )
    is_even = not x.shape[1] % 2 and not x.shape[2] % 2
    if (
        skips
        and is_even
        and b.family is Family.U85
        and depth <= _SHALLOW
        and filters.data is not None
    ):
        # Taps of zero read the last row and column. To cut those off would slow all their readers.
        taps = np.pad(filters.data, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=zeros[1])
        filters = constant(taps, filters.dtype)
    image, window = _read_part(b, operator, x, filters.shape[1:3])
    window["dilation"] = dilation(operator)
    if operator.kind == "DEPTHWISE_CONV_2D":
        filters = b.reshape(filters, (*filters.shape[1:3], depth, shape[3] // depth))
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
                b.slice(filters, (own.start, 0, 0, 0), (width, *filters.shape[1:])),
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
    """Each of the rows and columns that a stride spans is a plain convolution of its own."""
    factors, (batch, *size, depth) = _factors(operator, x, weights), operator.output.shape
    (down, across), zeros = strides(operator), (zero_of(x), zero_of(weights))
    cropped = overhang(operator, operator.output.shape, x.shape, weights.shape[1:3])[1:3]
    starts = np.array([before for before, _ in cropped])
    taps = -(-np.array(weights.shape[1:3]) // (down, across))
    spare = taps * (down, across) - weights.shape[1:3]
    kernel = np.array(fixed(weights)) - offset_of(weights)
    kernel = np.pad(
        kernel, [(0, 0), (0, spare[0]), (0, spare[1]), (0, 0)], constant_values=zeros[1]
    )
    phases = kernel.reshape(depth, taps[0], down, taps[1], across, -1)[:, ::-1, :, ::-1]
    counts = np.maximum(-(-(starts + size) // (down, across)), x.shape[1:3]).tolist()
    pad = np.transpose([taps - 1, np.subtract(counts, x.shape[1:3])]).ravel().tolist()
    offsets = None if bias is None else np.tile(fixed(bias), across)
    factors = np.tile(factors, across) if len(factors) > 1 else factors
    rows = []
    for row in range(down):
        filters = phases[:, :, row].transpose(3, 0, 1, 2, 4).reshape(across * depth, *taps, -1)
        operands, shape = (b[x], constant(filters, DType.INT8)), (batch, *counts, across * depth)
        window = POINTWISE | {"pad": tuple(pad)}
        sums = convolve(b, "CONV2D", operands, zeros, shape, offsets, **window)
        rows.append(_finish_convolution(b, operator, sums, factors, bias))
    joined = b.concat(rows, 2) if down > 1 else rows[0]
    whole = b.reshape(joined, (batch, counts[0] * down, counts[1] * across, depth))
    wanted = operator.output.shape
    return whole if whole.shape == wanted else b.slice(whole, (0, *starts.tolist(), 0), wanted)


def dense(
    b: Importer, x: Tensor, rows: Value, weights: Value, zero: int, bias: Array | None
) -> Value:
    """`weights` are a constant of units by depth."""
    units, depth = weights.shape
    image = b.reshape(rows, as_image(rows.count // depth, depth))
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
        return finished(b, operator, sums, Factor.rounding_once(factors))
    sums = dense(b, x, b[x], matrix, zero_of(weights), offsets)
    reach = (np.abs(matrix.data.astype(np.int64)).sum(1) << 15) + np.abs(
        0 if offsets is None else offsets
    )
    spare = max(0, int(reach.max()).bit_length() - 31) if sums.dtype is DType.INT48 else 0
    return finished(
        b, operator, in_32_bits(b, sums, spare), Factor.rounding_once(factors * 2**spare)
    )


@IMPORTS.of("BATCH_MATMUL")
def matrix_product(b: Importer, operator: Operator, x: Tensor, y: Tensor) -> Value:
    require_codes(x, y, operator.output)
    batches = operator.output.shape[:-2]
    scale = Factor.of(float(np.float32(x.scale) * np.float32(y.scale)) / operator.output.scale)
    left, right = b.aligned(x, y)
    swapped = (*range(len(batches)), len(batches) + 1, len(batches))
    left = b.transpose(left, swapped) if operator.option("adjX") else left
    right = b.transpose(right, swapped) if operator.option("adjY") else right
    if right.data is not None and right.dtype is DType.INT8 and math.prod(right.shape[:-2]) == 1:
        matrix = b.transpose(b.reshape(right, right.shape[-2:]), (1, 0))
        return finished(b, operator, dense(b, x, left, matrix, zero_of(y), None), scale)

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
    # LiteRT averages the codes as they are stored, and takes ties away from their zero.
    zero = constant([-offset_of(x)], image.dtype)
    mean = b.add("AVG_POOL2D", [image, zero, zero], acc_type=DType.INT32, **window)
    return activated(b, operator, mean)
