"""How much an error in each value of a tensor matters to the outputs.

For a random mix r of the outputs, an error e adds the noise (e . dr/dx) ** 2 on average.
One backward pass therefore prices every rounding in the network.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from armsdk.lower.quantize.tune.extents import finite


def watched(value: Tensor) -> Tensor:
    """The same values, with a gradient of their own."""
    return value.view_as(value) if value.requires_grad else value.detach().requires_grad_()


def gradients(
    targets: Sequence[Tensor],
    powers: Sequence[float],
    tensors: Sequence[Tensor],
    random: torch.Generator,
) -> list[Tensor]:
    """Each target counts relative to its power. Zero where no gradient is to be had."""
    mixes = [
        (target * torch.randn(target.shape, generator=random).sign()).sum() / power**0.5
        for target, power in zip(targets, powers, strict=True)
        if target.requires_grad and power > 0
    ]
    try:
        found = torch.autograd.grad(mixes, tensors, materialize_grads=True)
    except RuntimeError:  # Some operator has no derivative.
        return list(map(torch.zeros_like, tensors))
    return list(map(finite, found))
