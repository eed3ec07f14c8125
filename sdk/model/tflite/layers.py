"""Convolutions, matrix products, pools and norms."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from armsdk.model.tflite.elementwise import activated
from armsdk.model.tflite.values import RULES, Held, Values
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import dilation, fixed_array, overhang, pool_size, strides


def _bias(values: Values, bias: Tensor | None) -> torch.Tensor | None:
    return None if bias is None else values.view(values[bias], [-1]).value


@RULES.of("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(
    values: Values, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> Held:
    order = (0, 3, 1, 2) if operator.kind == "CONV_2D" else (3, 0, 1, 2)
    filters = values.constant(fixed_array(weights).transpose(order))
    rows, columns = overhang(operator, x.shape, operator.output.shape, weights.shape[1:3])[1:3]
    image, padding = values.image(x), (rows[0], columns[0])
    if rows[1] > rows[0] or columns[1] > columns[0]:
        image, padding = F.pad(image, np.clip([*columns, *rows], 0, None).tolist()), (0, 0)
    geometry = strides(operator), padding, dilation(operator), x.shape[3] // filters.shape[1]
    return Held(activated(operator, F.conv2d(image, filters, _bias(values, bias), *geometry)), True)


@RULES.of("TRANSPOSE_CONV")
def transposed_convolution(
    values: Values,
    operator: Operator,
    _shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
) -> Held:
    filters = values.constant(fixed_array(weights).transpose(3, 0, 1, 2))
    shape = operator.output.shape
    before, after = np.transpose(overhang(operator, shape, x.shape, weights.shape[1:3])[1:3])
    extra = np.clip(before - after, 0, None).tolist()
    image = F.conv_transpose2d(
        values.image(x), filters, _bias(values, bias), strides(operator), before.tolist(), extra
    )
    return Held(activated(operator, _cropped(image, (0, 0), shape)), True)


def _cropped(image: torch.Tensor, start: Sequence[int], shape: Sequence[int]) -> torch.Tensor:
    for axis in (2, 3):
        if image.shape[axis] != shape[axis - 1]:
            image = image.narrow(axis, start[axis - 2], shape[axis - 1])
    return image


@RULES.of("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(values: Values, operator: Operator, x: Tensor) -> Held:
    taps, stride, shape = pool_size(operator), strides(operator), operator.output.shape
    before, after = np.transpose(overhang(operator, x.shape, shape, taps)[1:3])
    # PyTorch pads both ends alike. For one more at the end, it computes a window more.
    start = (after > before) & np.equal(stride, 1)
    window = taps, stride, (before + start).tolist()
    rounds_up = bool((after > before + start).any())
    if operator.kind == "MAX_POOL_2D":
        image = F.max_pool2d(values.image(x), *window, ceil_mode=rounds_up)
    else:
        image = F.avg_pool2d(values.image(x), *window, rounds_up, not after.clip(0).any())
    return Held(activated(operator, _cropped(image, start.astype(int).tolist(), shape)), True)


@RULES.of("FULLY_CONNECTED")
def fully_connected(
    values: Values, operator: Operator, x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> torch.Tensor:
    rows = values.view(values[x], (*operator.output.shape[:-1], weights.shape[-1])).in_order(False)
    return activated(operator, F.linear(rows, values.plain(weights), _bias(values, bias)))


@RULES.of("BATCH_MATMUL")
def matrix_product(values: Values, operator: Operator, x: Tensor, y: Tensor) -> torch.Tensor:
    left = values.plain(x).transpose(-1, -2) if operator.option("adjX") else values.plain(x)
    if y.data is not None and len(y.shape) == 2:
        return F.linear(left, values.constant(y.data if operator.option("adjY") else y.data.T))
    return left @ (
        values.plain(y).transpose(-1, -2) if operator.option("adjY") else values.plain(y)
    )


@RULES.of("LAYER_NORM")
def layer_norm(
    values: Values, operator: Operator, x: Tensor, gain: Tensor, bias: Tensor
) -> torch.Tensor:
    terms = values.plain(gain), values.plain(bias)
    return F.layer_norm(values.plain(x), x.shape[-1:], *terms, operator.option("epsilon"))
