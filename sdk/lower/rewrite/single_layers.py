"""Averages and batch norms as one layer each, for a model that has no scales for steps between."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.convolution import pair
from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten


def rules(u55: bool) -> Rules:
    return {
        aten.adaptive_avg_pool2d.default: _adaptive_average,
        aten.batch_norm.default: _batch_norm,
        aten.mean.dim: _mean,
    }


def _mean(x: Tensor, axes: Sequence[int] | None, keepdim: bool = False) -> object:
    chosen = sorted(axis % x.dim() for axis in axes or ())
    if not chosen or chosen != list(range(chosen[0], chosen[-1] + 1)):
        return NotImplemented
    shape = x.mean(chosen, keepdim).shape
    if x.dim() != 4 or chosen != [2, 3]:
        x = x.reshape(
            1, -1, x.shape[chosen[0] : chosen[-1] + 1].numel(), x.shape[chosen[-1] + 1 :].numel()
        )
        return F.avg_pool2d(x, (x.shape[2], 1), 1).reshape(shape)
    means = F.avg_pool2d(x, x.shape[2:], 1)
    return means if keepdim else means.reshape(shape)


def _adaptive_average(x: Tensor, size: Sequence[int]) -> object:
    (height, width), (rows, columns) = x.shape[-2:], pair(size)
    if x.dim() != 4 or height % rows or width % columns:
        return NotImplemented
    kernel = height // rows, width // columns
    return F.avg_pool2d(x, kernel, (kernel[0] if rows > 1 else 1, kernel[1] if columns > 1 else 1))


def _batch_norm(
    x: Tensor, gain: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, *rest: Any
) -> object:
    trains, _, epsilon, *_ = rest
    if trains:
        return NotImplemented
    weights = (variance + epsilon).rsqrt() * (1 if gain is None else gain)
    offsets = (0 if bias is None else bias) - mean * weights
    image = x if x.dim() == 4 else x.reshape(*x.shape[:2], -1, 1)
    result = F.conv2d(image, weights.reshape(-1, 1, 1, 1), offsets, groups=len(weights))
    return result if x.dim() == 4 else result.reshape(x.shape)
