"""Convolutions whose padding or stride the Arm backend cannot take as it is written."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

LARGEST_U55_STRIDE = 3


def rules(u55: bool) -> Rules:
    named: Rules = {
        aten.conv1d.padding: partial(_numeric_padding, F.conv1d),
        aten.conv2d.padding: partial(_numeric_padding, F.conv2d),
    }
    strided: Rules = {
        aten.conv1d.default: partial(_long_stride, F.conv1d),
        aten.conv2d.default: partial(_long_stride, F.conv2d),
    }
    return {**named, **strided} if u55 else named


def pair(values: Sequence[int]) -> tuple[int, int]:
    """ATen lets one number stand for both axes."""
    return values[0], values[-1]


def without_dilation(weight: Tensor, dilation: Sequence[int]) -> Tensor:
    """The same kernel with the gaps written out as zeros."""
    for axis, step in enumerate(dilation, start=2):
        if step > 1:
            spread = F.pad(weight.movedim(axis, -1).unsqueeze(-1), (0, step - 1)).flatten(-2)
            weight = spread[..., : 1 - step].movedim(-1, axis)
    return weight


def _numeric_padding(
    convolve: Callable[..., Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: str = "valid",
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> Tensor:
    reach = [
        step * (size - 1) for step, size in zip(pair(dilation), weight.shape[2:], strict=False)
    ]
    total = reach if padding == "same" else [0] * len(reach)
    if any(amount % 2 for amount in total):
        x = F.pad(x, [side for amount in reversed(total) for side in (0, amount % 2)])
    return convolve(x, weight, bias, stride, [amount // 2 for amount in total], dilation, groups)


def _long_stride(
    convolve: Callable[..., Tensor],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> object:
    """An Ethos-U55 takes long strides only without padding or dilation, and not depthwise."""
    if max(stride) <= LARGEST_U55_STRIDE:
        return NotImplemented
    axes = weight.dim() - 2
    stride, padding, dilation = (pair(values)[:axes] for values in (stride, padding, dilation))
    if groups == x.shape[-axes - 1] > 1:
        short = [next(n for n in range(LARGEST_U55_STRIDE, 0, -1) if s % n == 0) for s in stride]
        kept: list[Any] = [slice(None, None, s // n) for s, n in zip(stride, short, strict=True)]
        return convolve(x, weight, bias, short, padding, dilation, groups)[..., *kept]
    if max(padding) == 0 and max(dilation) == 1:
        return NotImplemented
    if max(padding):
        x = F.pad(x, [amount for amount in reversed(padding) for _ in range(2)])
    return convolve(x, without_dilation(weight, dilation), bias, stride, groups=groups)
