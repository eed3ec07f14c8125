"""Operators that have no quantized form, as steps that have one."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import calls
from armsdk.lower.graph.pins import float_reason, pin_to_16_bits
from armsdk.lower.rewrite.data_movement import unfold
from armsdk.lower.rewrite.engine import Rules, rewrite_call

aten = torch.ops.aten

_DEVIATIONS = (
    *(aten.std.default, aten.std.dim, aten.std.correction),
    *(aten.std_mean.default, aten.std_mean.dim, aten.std_mean.correction),
)
_CONVOLUTION_AXES: dict[Any, int] = {
    **dict.fromkeys((aten.conv1d.default, aten.conv1d.padding), 1),
    **dict.fromkeys((aten.conv2d.default, aten.conv2d.padding), 2),
}


def move_to_npu(module: GraphModule) -> None:
    for node in calls(module, *_RULES):
        if float_reason(node) or _is_batched_convolution(node):
            continue
        if node.target in _DEVIATIONS:
            pin_to_16_bits(node)  # Its squares need twice the bits.
        rewrite_call(module, node, _RULES[node.target])
    module.graph.eliminate_dead_code()
    module.recompile()


def _is_batched_convolution(node: Node) -> bool:
    axes = _CONVOLUTION_AXES.get(node.target)
    return axes is not None and node.meta["val"].dim() == axes + 2


def _with_a_batch(convolve: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return convolve(x.unsqueeze(0), *args, **kwargs).squeeze(0)


def _deviation(
    with_mean: bool,
    x: Tensor,
    dim: Sequence[int] | bool | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> object:
    if isinstance(dim, bool):  # The overload without axes.
        return _deviation(with_mean, x, None, dim)
    axes = list(dim or range(x.dim()))
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    variance = (centred * centred).mean(axes, keepdim=keepdim)
    freedom = count - (unbiased if correction is None else correction)
    if freedom <= 0:
        return NotImplemented
    deviation = (variance if freedom == count else variance * (count / freedom)).sqrt()
    return (deviation, mean.reshape(deviation.shape)) if with_mean else deviation


def _rnn_cell(
    activation: Callable[[Tensor], Tensor],
    x: Tensor,
    hidden: Tensor,
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> Tensor:
    fed, kept = F.linear(x, input_weight, input_bias), F.linear(hidden, hidden_weight, hidden_bias)
    return activation(fed + kept)


_RULES: Rules = {
    aten.unfold.default: unfold,
    aten.rnn_relu_cell.default: partial(_rnn_cell, torch.relu),
    aten.rnn_tanh_cell.default: partial(_rnn_cell, torch.tanh),
    **{op: partial(_with_a_batch, op) for op in _CONVOLUTION_AXES},
    **{op: partial(_deviation, op.overloadpacket is aten.std_mean) for op in _DEVIATIONS},
}
