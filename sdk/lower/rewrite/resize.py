"""Interpolation that the NPU lacks, as a product with a constant matrix along each axis.

The matrices come from interpolating an identity, so they follow PyTorch in every mode.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

_U55_NEAREST_FACTORS = (2, 4, 8)
_LONGEST_AXIS = 1024  # Each output costs one multiplication for every input on its axis.

Size = Sequence[int] | None


def rules(u55: bool) -> Rules:
    operators = [
        aten.upsample_bicubic2d.vec,
        aten._upsample_bicubic2d_aa.vec,
        aten._upsample_bilinear2d_aa.vec,
        aten.upsample_linear1d.vec,
        aten.upsample_nearest1d.vec,
        aten._upsample_nearest_exact1d.vec,
        aten._upsample_nearest_exact2d.vec,
    ]
    if u55:
        operators += [aten.upsample_bilinear2d.vec, aten.upsample_nearest2d.vec]
    found: Rules = {operator: partial(_by_matrices, operator) for operator in operators}
    return {aten.upsample_bilinear2d.vec: _by_fraction, **found}


def _by_fraction(
    x: Tensor, size: Size, align_corners: bool, factors: Sequence[float] | None
) -> object:
    """Arm samples at the ratio of the sizes, which is not the factor if a size is rounded."""
    exact = zip(x.shape[2:], factors, strict=True) if factors and not align_corners else ()
    if all(math.isclose(length * factor, int(length * factor)) for length, factor in exact):
        return NotImplemented
    return _by_matrices(aten.upsample_bilinear2d.vec, x, size, align_corners, factors)


def _by_matrices(resize: Callable[..., Tensor], x: Tensor, size: Size, *rest: Any) -> object:
    *flags, factors = rest
    before = x.shape[2:]
    after = size or [int(length * factor) for length, factor in zip(before, factors, strict=True)]
    if max(*before, *after) > _LONGEST_AXIS or not x.is_floating_point():
        return NotImplemented
    if resize is aten.upsample_nearest2d.vec and _u55_has_it(x, after, factors):
        return NotImplemented

    for axis, length in reversed(list(enumerate(before))):
        shape = [length if other == axis else 1 for other in range(len(before))]
        # The other axis has two elements, since antialiasing goes wrong on an image of width 1.
        impulses = (
            torch.eye(length)
            .reshape(1, length, *shape)
            .repeat(1, 1, *_only([1] * len(shape), axis, 2))
        )
        responses = resize(impulses, _only(size, axis, 2), *flags, _only(factors, axis, 1.0))
        matrix = responses.movedim(2 + axis, 2).reshape(length, after[axis], -1)[..., 0].t()
        last = 2 + axis == x.dim() - 1
        x = F.linear(x, matrix) if last else F.linear(x.transpose(2, 3), matrix).transpose(2, 3)
    return x


def _only(values: Sequence[float] | None, axis: int, neutral: float) -> Any:
    """The sizes or factors that leave the other axis as it is."""
    if values is None:
        return None
    return [value if index == axis else neutral for index, value in enumerate(values)]


def _u55_has_it(x: Tensor, after: Sequence[int], factors: Sequence[float] | None) -> bool:
    ratios = set(factors or (after[0] / x.shape[2], after[1] / x.shape[3]))
    return len(x) == 1 and len(ratios) == 1 and ratios.pop() in _U55_NEAREST_FACTORS
