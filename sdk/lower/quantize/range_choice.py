"""Chooses an 8-bit range for the least noise, from clipping and rounding together."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

ENDS = 2.0 ** (torch.arange(-72, 25).double() / 12)  # The candidates, as multiples of the peak.


class Distribution(Protocol):
    """The values of a tensor. Side 0 is below zero, and ends are distances from it."""

    def clipping_noise(self, side: int, ends: Tensor) -> Tensor: ...

    def rounding_noise(self, steps: Tensor) -> Tensor: ...


def least_noisy_range(
    tensors: Sequence[Distribution], lows: Tensor, highs: Tensor
) -> tuple[float, float]:
    """For tensors that share a grid, among these distances below and above zero."""
    steps = (lows[:, None] + highs) / 255
    noise = sum(
        x.clipping_noise(0, lows)[:, None] + x.clipping_noise(1, highs) + x.rounding_noise(steps)
        for x in tensors
    )
    low, high = divmod(int(torch.as_tensor(noise).argmin()), len(highs))
    return -float(lows[low]), float(highs[high])


def rounding_noise(squares: Tensor, weights: Tensor, steps: Tensor) -> Tensor:
    """A value far below one step errs by no more than itself. `squares` rise from zero."""
    small = torch.searchsorted(squares, steps.square() / 12).clamp(min=1) - 1
    larger = weights.sum() - weights.cumsum(0)[small]
    return (weights * squares).cumsum(0)[small] + larger.clamp(min=0) * steps.square() / 12
