"""Layers and pools that are larger than the NPU takes, in pieces that it does."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.convolution import LARGEST_U55_STRIDE, pair
from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

_LONGEST_AXIS = 1 << 16
_LONGEST_U55_KERNEL, _LONGEST_U55_POOL = 64, 256
_MOST_OVERLAPPING_WINDOWS = 64


def rules(u55: bool) -> Rules:
    common: Rules = {
        aten.linear.default: _linear,
        aten.conv1d.default: partial(_convolution, F.conv1d, u55),
        aten.conv2d.default: partial(_convolution, F.conv2d, u55),
    }
    pools: Rules = {
        aten.adaptive_avg_pool2d.default: _adaptive_average,
        aten.avg_pool2d.default: _average,
        aten.max_pool2d.default: _maximum,
    }
    return {**common, **pools} if u55 else common


def _pieces(length: int, longest: int) -> Iterator[tuple[int, int]]:
    """The start and the length of each, which are as alike as they can be."""
    count = math.ceil(length / longest)
    starts = [length * index // count for index in range(count + 1)]
    return ((starts[index], starts[index + 1] - starts[index]) for index in range(count))


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> object:
    if weight.dim() != 2:
        return NotImplemented
    units, depth = weight.shape
    if depth > _LONGEST_AXIS:
        terms = [
            F.linear(x.narrow(-1, *piece), weight.narrow(1, *piece), None if piece[0] else bias)
            for piece in _pieces(depth, _LONGEST_AXIS)
        ]
        return reduce(torch.add, terms)
    if units > _LONGEST_AXIS:
        parts = [
            F.linear(x, weight.narrow(0, *piece), None if bias is None else bias.narrow(0, *piece))
            for piece in _pieces(units, _LONGEST_AXIS)
        ]
        return torch.cat(parts, -1)
    return NotImplemented


def _convolution(
    convolve: Callable[..., Tensor],
    u55: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> object:
    """Along one axis: a long image in stretches, or a long kernel as the sum of its parts."""
    count = weight.dim() - 2
    stride, padding, dilation = (
        list(pair(values)[:count]) for values in (stride, padding, dilation)
    )
    for place, axis in enumerate(range(-count, 0)):
        taps, step, gap = weight.shape[axis], stride[place], dilation[place]
        is_long = x.shape[axis] > _LONGEST_AXIS
        if not is_long and not (u55 and taps > _LONGEST_U55_KERNEL):
            continue
        if padding[place]:
            x, padding[place] = F.pad(x, [0, 0] * (-1 - axis) + [padding[place]] * 2), 0
        layer = partial(convolve, stride=stride, padding=padding, dilation=dilation, groups=groups)
        reach = (taps - 1) * gap + 1
        length = (x.shape[axis] - reach) // step + 1
        if is_long and reach < _LONGEST_AXIS // 2:
            parts = [
                layer(x.narrow(axis, first * step, (size - 1) * step + reach), weight, bias)
                for first, size in _pieces(length, (_LONGEST_AXIS - reach) // step)
            ]
            return torch.cat(parts, axis)
        if not is_long:
            terms = [
                layer(
                    x.narrow(axis, first * gap, (length - 1) * step + (size - 1) * gap + 1),
                    weight.narrow(axis, first, size),
                    None if first else bias,
                )
                for first, size in _pieces(taps, _LONGEST_U55_KERNEL)
            ]
            return reduce(torch.add, terms)
    return NotImplemented


def _adaptive_average(x: Tensor, size: Sequence[int]) -> object:
    sizes = list(zip(x.shape[-2:], pair(size), strict=True))
    if any(length % count for length, count in sizes):
        return NotImplemented
    return _average(x, [length // count for length, count in sizes])


def _average(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> object:
    kernel, stride = pair(kernel), pair(stride or kernel)
    # A long stride makes it a convolution, whose kernel must be shorter.
    axes = zip(x.shape[-2:], kernel, stride, strict=True)
    strides = any(step > LARGEST_U55_STRIDE and size >= taps + step for size, taps, step in axes)
    longest = _LONGEST_U55_KERNEL if strides else _LONGEST_U55_POOL
    if max(kernel) <= longest or ceil_mode or divisor_override:
        return NotImplemented
    if any(padding):
        if not count_include_pad:
            return NotImplemented
        x = F.pad(x, [amount for amount in reversed(pair(padding)) for _ in range(2)])
    return _by_axes(x, kernel, stride, _mean_of_rows)


def _maximum(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> object:
    if max(kernel) <= _LONGEST_U55_POOL or any(padding) or max(dilation) > 1 or ceil_mode:
        return NotImplemented
    return _by_axes(x, pair(kernel), pair(stride or kernel), _maximum_of_rows)


def _by_axes(
    x: Tensor, kernel: Sequence[int], stride: Sequence[int], of_rows: Callable[[Tensor], Tensor]
) -> object:
    """Each window along an axis becomes a row of its own."""
    counts = [
        (size - taps) // step + 1
        for size, taps, step in zip(x.shape[-2:], kernel, stride, strict=True)
    ]
    axes = list(zip(counts, kernel, stride, strict=True))
    if x.dim() != 4 or any(
        n > _MOST_OVERLAPPING_WINDOWS and taps != step for n, taps, step in axes
    ):
        return NotImplemented
    for count, taps, step in reversed(axes):
        if taps != step and count > 1:
            x = torch.cat([of_rows(x.narrow(3, i * step, taps)) for i in range(count)], 3)
        elif taps > 1 or x.shape[3] > count:
            rows = x if x.shape[3] == count * taps else x.narrow(3, 0, count * taps)
            x = of_rows(rows.reshape(*x.shape[:2], -1, taps)).reshape(*x.shape[:3], count)
        x = x.transpose(2, 3)
    return x


def _mean_of_rows(x: Tensor) -> Tensor:
    pieces = list(_pieces(x.shape[3], _LONGEST_U55_POOL))
    if len(pieces) == 1:
        return F.avg_pool2d(x, (1, x.shape[3]), 1)
    terms = (_mean_of_rows(x.narrow(3, *piece)) * (piece[1] / x.shape[3]) for piece in pieces)
    return reduce(torch.add, terms)


def _maximum_of_rows(x: Tensor) -> Tensor:
    pieces = list(_pieces(x.shape[3], _LONGEST_U55_POOL))
    if len(pieces) == 1:
        return F.max_pool2d(x, (1, x.shape[3]), 1)
    return _maximum_of_rows(
        torch.cat([_maximum_of_rows(x.narrow(3, *piece)) for piece in pieces], 3)
    )
