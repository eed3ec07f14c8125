"""Pooling, which rounds as LiteRT does."""

import math

import numpy as np

from armsdk.program import plan
from armsdk.tflite.cpu.codes import KERNELS, are_int8, finished, real_values, result_codes
from armsdk.tflite.cpu.movement import pad
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import overhang, pool_size, strides
from armsdk.tflite.steps import Steps, as_nchw


@KERNELS.of("MAX_POOL_2D", "AVERAGE_POOL_2D")
def pool(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    start, taps = len(steps), pool_size(operator)
    result = _in_floats(steps, operator, x)
    if are_int8(x) and x.grid == operator.output.grid:
        before = [pair[0] for pair in overhang(operator, x.shape, result.shape, taps)[1:3]]
        arguments = steps[x], taps, strides(operator), tuple(before), result_codes(operator)
        steps.fuse(start, operator.kind.lower().removesuffix("_2d"), arguments, result)
    return result


def _in_floats(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    taps, shape = pool_size(operator), operator.output.shape
    pairs = overhang(operator, x.shape, shape, taps)
    window = taps, strides(operator), (0, 0)
    if operator.kind == "MAX_POOL_2D":
        result = steps.new(shape, np.float32)
        image = as_nchw(pad(steps, real_values(steps, x), pairs, -math.inf))
        outputs = as_nchw(result), as_nchw(steps.new(shape, np.int64))
        steps.call_into("max_pool2d_with_indices.out", [image, *window, (1, 1), False], *outputs)
        return finished(steps, operator, result)

    # LiteRT averages the codes themselves, over the part of each window that is inside the image.
    # ExecuTorch's own kernel takes only planes.
    image = steps.permute(pad(steps, steps.cast(steps[x], np.float32), pairs, 0), (0, 3, 1, 2))
    planes = (shape[0], shape[3], *shape[1:3])
    sums = steps.call("avg_pool2d.out", image, *window, False, True, 1, shape=planes)
    result = steps.permute(sums, (0, 2, 3, 1))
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
