"""Operators that run on the CPU in float, and on the NPU only if the user asks for that.

Each rule is exact, but its steps are then quantized, so the model's numbers change.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import calls
from armsdk.lower.graph.module_precision import precision_of
from armsdk.lower.graph.origin import describe
from armsdk.lower.graph.pins import pin_to_16_bits
from armsdk.lower.rewrite.data_movement import unfold
from armsdk.lower.rewrite.engine import Rules, rewrite_call
from armsdk.lower.rewrite.weight_products import has_weight, use_linear_layer
from armsdk.spec.options import LowerOptions

aten = torch.ops.aten

_DEVIATIONS = (
    *(aten.std.default, aten.std.dim, aten.std.correction),
    *(aten.std_mean.default, aten.std_mean.dim, aten.std_mean.correction),
)
_CONVOLUTION_AXES: dict[Any, int] = {
    **dict.fromkeys((aten.conv1d.default, aten.conv1d.padding), 1),
    **dict.fromkeys((aten.conv2d.default, aten.conv2d.padding), 2),
}
_MOST_NAMED = 3


def move_to_npu(module: GraphModule, u55: bool, options: LowerOptions) -> list[str]:
    """Gives a note on what was moved, or on what --require-npu would move."""
    nodes = [node for node in calls(module, *_RULES) if not _is_batched_convolution(node)]
    if u55:  # It multiplies two activations only at 8 bits, and takes a weight in `@` for one.
        products = filter(has_weight, module.graph.nodes)
        nodes += [node for node in products if precision_of(node, options) == "a16w8"]
    if not nodes:
        return []
    names = list(dict.fromkeys(map(describe, nodes)))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    listed = ", ".join(names[:_MOST_NAMED]) + more
    if not options.require_npu:
        return [f"--require-npu would move {listed} to the NPU, which changes the outputs."]
    for node in nodes:
        if node.target in _DEVIATIONS:
            pin_to_16_bits(node)  # Its squares need twice the bits.
        if node.target in _RULES:
            rewrite_call(module, node, _RULES[node.target])
        else:
            use_linear_layer(module, node)
    module.graph.eliminate_dead_code()
    module.recompile()
    return [f"--require-npu moved {listed} to the NPU, which changes the outputs."]


def _is_batched_convolution(node: Node) -> bool:
    axes = _CONVOLUTION_AXES.get(node.target)
    return axes is not None and node.meta["val"].dim() == axes + 2


def _with_a_batch(convolve: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return convolve(x.unsqueeze(0), *args, **kwargs).squeeze(0)


def _rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Beside their negatives, values have no mean. So a layer norm does it, with 32-bit sums."""
    size = math.prod(shape)
    rows = x.reshape(1, -1, size)
    gain = None if weight is None else weight.flatten().repeat(2)
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    both = F.layer_norm(torch.cat([rows, -rows], -1), [2 * size], gain, eps=eps)
    return both[..., :size].reshape(x.shape)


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
    aten.rms_norm.default: _rms_norm,
    aten.unfold.default: unfold,
    aten.rnn_relu_cell.default: partial(_rnn_cell, torch.relu),
    aten.rnn_tanh_cell.default: partial(_rnn_cell, torch.tanh),
    **{op: partial(_with_a_batch, op) for op in _CONVOLUTION_AXES},
    **{op: partial(_deviation, op.overloadpacket is aten.std_mean) for op in _DEVIATIONS},
}
