"""Matrix products, convolutions and pooling. With 8-bit codes they round as LiteRT does."""

import math

import numpy as np

from armsdk.program import plan
from armsdk.tflite.cpu.codes import (
    KERNELS,
    centred,
    finished,
    has_byte_codes,
    real_values,
    requantized,
)
from armsdk.tflite.cpu.movement import pad
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import dilation, overhang, pool_size, strides
from armsdk.tflite.steps import Steps, as_nchw, view


def _factors(steps: Steps, x: Tensor, y: Tensor, dtype: type[np.generic]) -> list[plan.Tensor]:
    if has_byte_codes(x, y):
        return [centred(steps, x, dtype), centred(steps, y, dtype)]
    return [real_values(steps, x), real_values(steps, y)]


def _scaled(
    steps: Steps,
    operator: Operator,
    sums: plan.Tensor,
    factors: tuple[Tensor, Tensor],
    bias: Tensor | None,
    *,
    round_twice: bool,
) -> plan.Tensor:
    x, y = factors
    if not has_byte_codes(x, y):
        biased = steps.call("add.out", sums, real_values(steps, bias), 1) if bias else sums
        return finished(steps, operator, biased)
    sums = steps.cast(sums, np.int32)
    biased = steps.call("add.out", sums, steps[bias], 1) if bias else sums
    scales = np.multiply(x.scales, y.scales)
    return requantized(steps, operator, biased, scales, round_twice=round_twice)


def _transposed(steps: Steps, matrices: plan.Tensor) -> plan.Tensor:
    *leading, rows, columns = range(len(matrices.shape))
    if (data := matrices.buffer.data) is not None:
        return steps.constant(matrices.from_bytes(data).swapaxes(rows, columns), matrices.dtype)
    return steps.permute(matrices, [*leading, columns, rows])


@KERNELS.of("FULLY_CONNECTED")
def fully_connected(
    steps: Steps, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> plan.Tensor:
    if operator.option("weightsFormat"):
        raise ValueError("its weights are shuffled")
    units, depth = weights.shape
    rows, matrix = _factors(steps, x, weights, np.int32)
    rows = view(rows, [-1, depth])
    sums = steps.call("mm.out", rows, _transposed(steps, matrix), shape=[rows.shape[0], units])
    return _scaled(steps, operator, sums, (x, weights), bias, round_twice=False)


@KERNELS.of("BATCH_MATMUL")
def matrix_product(steps: Steps, operator: Operator, x: Tensor, y: Tensor) -> plan.Tensor:
    *batches, rows, columns = operator.output.shape
    stacks = []
    for value, flag in zip(_factors(steps, x, y, np.int32), ("adjX", "adjY"), strict=True):
        value = _transposed(steps, value) if operator.option(flag) else value
        shape = (*batches, *value.shape[-2:])
        if value.count != math.prod(shape):
            value = steps.call("expand_copy.out", value, shape, False, shape=shape)
        stacks.append(view(value, [-1, *shape[-2:]]))
    sums = steps.call("bmm.out", *stacks, shape=[math.prod(batches), rows, columns])
    return _scaled(steps, operator, sums, (x, y), None, round_twice=True)


@KERNELS.of("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(
    steps: Steps, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> plan.Tensor:
    # The kernel gives floats, which hold sums of codes exactly up to 2**24.
    image, filters = _factors(steps, x, weights, np.float32)
    if operator.kind == "DEPTHWISE_CONV_2D":
        filters = steps.permute(filters, [3, 1, 2, 0])
    image = pad(
        steps, image, overhang(operator, x.shape, operator.output.shape, filters.shape[1:3]), 0
    )
    groups = x.shape[3] // filters.shape[3]
    geometry = strides(operator), (0, 0), dilation(operator), False, (0, 0), groups
    sums = steps.new(operator.output.shape, np.float32)
    arguments = [as_nchw(image), as_nchw(filters), None, *geometry]
    steps.call_into("convolution.out", arguments, as_nchw(sums))
    return _scaled(steps, operator, sums, (x, weights), bias, round_twice=True)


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
    return _scaled(
        steps, operator, pad(steps, whole, pairs, 0), (x, weights), bias, round_twice=True
    )


@KERNELS.of("MAX_POOL_2D", "AVERAGE_POOL_2D")
def pool(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    taps, shape = pool_size(operator), operator.output.shape
    pairs = overhang(operator, x.shape, shape, taps)
    window = taps, strides(operator), (0, 0)
    result = steps.new(shape, np.float32)
    if operator.kind == "MAX_POOL_2D":
        image = as_nchw(pad(steps, real_values(steps, x), pairs, -math.inf))
        outputs = as_nchw(result), as_nchw(steps.new(shape, np.int64))
        steps.call_into("max_pool2d_with_indices.out", [image, *window, (1, 1), False], *outputs)
        return finished(steps, operator, result)

    # LiteRT averages the codes themselves, over the part of each window that is inside the image.
    image = as_nchw(pad(steps, steps.cast(steps[x], np.float32), pairs, 0))
    steps.call_into("avg_pool2d.out", [image, *window, False, True, 1], as_nchw(result))
    counts = np.ones((1, 1, 1))
    for axis, stride in zip((1, 2), strides(operator), strict=True):
        starts = np.arange(shape[axis]) * stride - pairs[axis][0]
        inside = np.minimum(starts + taps[axis - 1], x.shape[axis]) - np.maximum(starts, 0)
        counts = counts * inside.reshape(-1, *[1] * (3 - axis))
    mean = steps.call("div.out", result, steps.constant(counts, np.float32))
    if grid := x.grid:
        halfway = steps.call("add.out", mean, steps.call("sign.out", mean), 0.5)
        codes = steps.call("sub.Scalar_out", steps.call("trunc.out", halfway), grid.zero_point, 1)
        mean = steps.call("mul.Scalar_out", codes, grid.scale)
    return finished(steps, operator, mean)
