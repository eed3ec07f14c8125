"""Matrix products and convolutions. With 8-bit codes they round as LiteRT does."""

import math
from dataclasses import replace

import numpy as np

from armsdk.program import plan
from armsdk.program.builder import view
from armsdk.program.plan import Storage
from armsdk.tflite.cpu.codes import (
    KERNELS,
    CodeScale,
    are_int8,
    centred,
    finished,
    has_byte_codes,
    real_values,
    requantized,
    result_codes,
)
from armsdk.tflite.cpu.movement import pad
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import dilation, overhang, strides
from armsdk.tflite.steps import Steps, as_nchw


def _factors(steps: Steps, x: Tensor, y: Tensor, dtype: type[np.generic]) -> list[plan.Tensor]:
    if _are_codes(x, y):
        return [centred(steps, x, dtype), centred(steps, y, dtype)]
    return [real_values(steps, x), real_values(steps, y)]


def _scale(operator: Operator, x: Tensor, y: Tensor) -> CodeScale:
    factors = operator.option("factors", None)
    if factors is None:
        factors = np.multiply(x.scales, y.scales) / operator.output.scale
    return CodeScale.of(factors, round_twice=operator.kind != "FULLY_CONNECTED")


def _scaled(
    steps: Steps,
    operator: Operator,
    sums: plan.Tensor,
    factors: tuple[Tensor, Tensor],
    bias: Tensor | None,
) -> plan.Tensor:
    if not _are_codes(*factors):
        biased = steps.call("add.out", sums, real_values(steps, bias), 1) if bias else sums
        return finished(steps, operator, biased)
    sums = steps.cast(sums, np.int32)
    biased = steps.call("add.out", sums, steps[bias], 1) if bias else sums
    return requantized(steps, operator, biased, _scale(operator, *factors))


def _are_codes(x: Tensor, y: Tensor) -> bool:
    """The weights of a recurrent layer's parts have their scales in the operator."""
    return has_byte_codes(x) and y.dtype.itemsize == 1


def _fuse(
    steps: Steps,
    start: int,
    name: str,
    operator: Operator,
    operands: tuple[Tensor, Tensor, Tensor | None],
    result: plan.Tensor,
) -> None:
    """The last axis of both factors is the one that is summed over."""
    x, y, bias = operands
    if are_int8(x, y, operator.output) and (not bias or bias.dtype == np.int32):
        scale = _scale(operator, x, y)
        tensors = (
            steps[x],
            steps[y],
            steps[bias] if bias else None,
            *scale.arguments(steps, result.shape[-1]),
        )
        codes = (x.zero_point, y.zero_point), result_codes(operator)
        is_image = operator.kind.endswith("CONV_2D")
        geometry = (strides(operator), dilation(operator)) if is_image else (scale.round_twice,)
        steps.fuse(start, name, (*tensors, *codes, *geometry), result)


def _holding(steps: Steps, like: Tensor, value: plan.Tensor) -> Tensor:
    """Codes that have only been moved."""
    data = value.buffer.data if value.buffer.storage is Storage.CONSTANT else None
    tensor = replace(like, shape=value.shape, data=value.from_bytes(data) if data else None)
    steps[tensor] = value
    return tensor


def _transposed(steps: Steps, matrices: plan.Tensor) -> plan.Tensor:
    *leading, rows, columns = range(len(matrices.shape))
    if matrices.buffer.storage is Storage.CONSTANT and (data := matrices.buffer.data):
        return steps.constant(matrices.from_bytes(data).swapaxes(rows, columns), matrices.dtype)
    return steps.permute(matrices, [*leading, columns, rows])


@KERNELS.of("FULLY_CONNECTED", "SCALED_PRODUCT")
def fully_connected(
    steps: Steps, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> plan.Tensor:
    if operator.option("weightsFormat"):
        raise ValueError("its weights are shuffled")
    start, (units, depth) = len(steps), weights.shape
    rows, matrix = _factors(steps, x, weights, np.int32)
    rows = view(rows, [-1, depth])
    sums = steps.call("mm.out", rows, _transposed(steps, matrix), shape=[rows.shape[0], units])
    result = _scaled(steps, operator, sums, (x, weights), bias)
    _fuse(steps, start, "matmul", operator, (x, weights, bias), result)
    return result


@KERNELS.of("BATCH_MATMUL")
def matrix_product(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    *batches, rows, columns = operator.output.shape

    def stack(tensor: Tensor, turns: bool) -> Tensor:
        value = _transposed(steps, steps[tensor]) if turns else steps[tensor]
        shape = (*batches, *value.shape[-2:])
        if value.count != math.prod(shape):
            value = steps.call("expand_copy.out", value, shape, False, shape=shape)
        return _holding(steps, tensor, view(value, [-1, *shape[-2:]]))

    x, y = stack(x, operator.option("adjX")), stack(y, not operator.option("adjY"))
    start = len(steps)
    left, right = _factors(steps, x, y, np.int32)
    shape = [math.prod(batches), rows, columns]
    sums = steps.call("bmm.out", left, _transposed(steps, right), shape=shape)
    result = _scaled(steps, operator, sums, (x, y), None)
    _fuse(steps, start, "matmul", operator, (x, y, None), result)
    return result


@KERNELS.of("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(
    steps: Steps, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> plan.Tensor:
    pairs = np.clip(overhang(operator, x.shape, operator.output.shape, weights.shape[1:3]), 0, None)
    x = _holding(steps, x, pad(steps, steps[x], pairs.tolist(), x.zero_point))
    start = len(steps)
    # The kernel gives floats, which hold sums of codes exactly up to 2**24.
    image, filters = _factors(steps, x, weights, np.float32)
    if operator.kind == "DEPTHWISE_CONV_2D":
        filters = steps.permute(filters, [3, 1, 2, 0])
    groups = x.shape[3] // filters.shape[3]
    geometry = strides(operator), (0, 0), dilation(operator), False, (0, 0), groups
    sums = steps.new(operator.output.shape, np.float32)
    arguments = [as_nchw(image), as_nchw(filters), None, *geometry]
    steps.call_into("convolution.out", arguments, as_nchw(sums))
    result = _scaled(steps, operator, sums, (x, weights), bias)
    if x.shape[3] == weights.shape[3]:
        name = "convolution" if operator.kind == "CONV_2D" else "depthwise_convolution"
        _fuse(steps, start, name, operator, (x, weights, bias), result)
    return result


@KERNELS.of("TRANSPOSE_CONV")
def transposed_convolution(
    steps: Steps,
    operator: Operator,
    _shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
) -> plan.Tensor:
    image, filters = _factors(steps, x, weights, np.float32)
    stride, taps, shape = strides(operator), weights.shape[1:3], operator.output.shape
    sizes = [(x.shape[1 + axis] - 1) * stride[axis] + taps[axis] for axis in (0, 1)]
    whole = steps.new([shape[0], *sizes, shape[3]], np.float32)
    arguments = [as_nchw(image), steps.permute(filters, [3, 0, 1, 2]), None, stride]
    steps.call_into(
        "convolution.out", [*arguments, (0, 0), (1, 1), True, (0, 0), 1], as_nchw(whole)
    )
    pairs = [(-before, -after) for before, after in overhang(operator, shape, x.shape, taps)]
    return _scaled(steps, operator, pad(steps, whole, pairs, 0), (x, weights), bias)
