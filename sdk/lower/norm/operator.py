"""armsdk::normalize, which stays whole through quantization."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def normalized(
    x: Tensor,
    layout: Sequence[int],
    weight: Sequence[float],
    bias: Sequence[float],
    eps: float,
    rms_gains: Sequence[int] | None = None,
) -> Tensor:
    """`layout` views x as (batch, groups, channels in a group, positions).

    The affine terms are numbers, since the recipe folds them into its own 32-bit constants.
    With `rms_gains` it is the RMS norm of x times these, for one group and one position.
    """
    if rms_gains:
        grouped = x.reshape(layout) * x.new_tensor(rms_gains)[:, None]
        unit = grouped * torch.rsqrt(grouped.square().mean(2, keepdim=True) + eps)
    else:
        unit = torch.nn.functional.layer_norm(x.reshape(layout), layout[2:], eps=eps)
    terms = x.new_tensor([weight, bias]).view(2, layout[1], layout[2], 1)
    return (unit * terms[0] + terms[1]).reshape(x.shape).contiguous()


_operator = torch.library.custom_op("armsdk::normalize", normalized, mutates_args=())


@_operator.register_fake
def _(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


NORMALIZE = torch.ops.armsdk.normalize.default
