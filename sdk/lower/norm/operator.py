"""armsdk::normalize, which stays whole through quantization."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


@torch.library.custom_op("armsdk::normalize", mutates_args=())
def _normalize(
    x: Tensor, layout: Sequence[int], weight: Sequence[float], bias: Sequence[float], eps: float
) -> Tensor:
    """`layout` views x as (batch, groups, channels in a group, positions).

    The affine terms are numbers, since the recipe folds them into its own 32-bit constants.
    """
    normalized = torch.nn.functional.layer_norm(x.reshape(layout), layout[2:], eps=eps)
    terms = x.new_tensor([weight, bias]).view(2, layout[1], layout[2], 1)
    return (normalized * terms[0] + terms[1]).reshape(x.shape).contiguous()


@_normalize.register_fake
def _(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


NORMALIZE = torch.ops.armsdk.normalize.default
