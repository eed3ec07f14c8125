"""Pooling that the Arm backend leaves on the CPU: one-dimensional, adaptive, or in long strides."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.convolution import LARGEST_U55_STRIDE, pair
from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten


def rules(u55: bool) -> Rules:
    common: Rules = {
        aten.adaptive_avg_pool1d.default: _adaptive_average_1d,
        aten.adaptive_avg_pool2d.default: _adaptive_average_unbatched,
        aten.adaptive_max_pool1d.default: _adaptive_maximum_1d,
        aten.adaptive_max_pool2d.default: _adaptive_maximum,
        aten.avg_pool1d.default: _average_1d,
        aten.max_pool1d.default: _maximum_1d,
    }
    return {**common, aten.avg_pool2d.default: _average_by_convolution} if u55 else common


def _as_image(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-2], 1, x.shape[-1])


def _as_signal(image: Tensor, like: Tensor) -> Tensor:
    return image.reshape(*like.shape[:-1], -1)


def _maximum_1d(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Tensor:
    geometry = (1, *kernel), (1, *(stride or kernel)), (0, *padding), (1, *dilation)
    return _as_signal(F.max_pool2d(_as_image(x), *geometry, ceil_mode=ceil_mode), x)


def _average_1d(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    geometry = (1, *kernel), (1, *(stride or kernel)), (0, *padding)
    return _as_signal(F.avg_pool2d(_as_image(x), *geometry, ceil_mode, count_include_pad), x)


def _adaptive_average_1d(x: Tensor, size: Sequence[int]) -> Tensor:
    return _as_signal(F.adaptive_avg_pool2d(_as_image(x), (1, size[0])), x)


def _adaptive_average_unbatched(x: Tensor, size: Sequence[int]) -> object:
    return (
        F.adaptive_avg_pool2d(x.unsqueeze(0), pair(size)).squeeze(0)
        if x.dim() == 3
        else NotImplemented
    )


def _adaptive_maximum_1d(x: Tensor, size: Sequence[int]) -> object:
    if x.shape[-1] % size[0]:
        return _uneven_maxima(x, -1, size[0]), None
    return _maximum_1d(x, [x.shape[-1] // size[0]]), None


def _adaptive_maximum(x: Tensor, size: Sequence[int]) -> object:
    (height, width), (rows, columns) = x.shape[-2:], pair(size)
    if height % rows or width % columns:
        return _uneven_maxima(_uneven_maxima(x, -1, columns), -2, rows), None
    if (rows, columns) == (1, 1):
        return x.amax(-1, keepdim=True).amax(-2, keepdim=True), None
    return F.max_pool2d(x, (height // rows, width // columns)), None


def _uneven_maxima(x: Tensor, axis: int, count: int) -> Tensor:
    size = x.shape[axis]
    if size == count:
        return x
    spans = ((i * size // count, math.ceil((i + 1) * size / count)) for i in range(count))
    windows = (aten.slice.Tensor(x, axis % x.dim(), *span) for span in spans)
    return torch.cat([window.amax(axis, keepdim=True) for window in windows], axis)


def _average_by_convolution(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> object:
    """Equal weights all quantize to the largest code, so nothing is lost."""
    kernel, stride = pair(kernel), pair(stride or kernel)
    same_divisor = not ceil_mode and (count_include_pad or not any(padding))
    is_global = kernel == x.shape[-2:] and not any(padding)
    if max(stride) <= LARGEST_U55_STRIDE or not same_divisor or x.dim() != 4:
        return NotImplemented
    if is_global and divisor_override is None:
        return F.adaptive_avg_pool2d(x, 1)
    channels = x.shape[1]
    weight = torch.full((channels, 1, *kernel), 1 / (divisor_override or kernel[0] * kernel[1]))
    return F.conv2d(x, weight, None, stride, pair(padding), groups=channels)
