"""Tells a layer that splits a signal into bands, as a Fourier basis does, by its weights."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import constant_value
from armsdk.lower.rewrite.data_movement import unfold
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.weight_products import has_weight

aten = torch.ops.aten

_FEWEST_TAPS = 32
_FEWEST_BANDS = 8
_MOST_EXAMINED = 64
# Of a filter's energy, in a quarter of all frequencies. Random weights have 0.6 there.
_NARROW = 0.95


def splits_into_bands(module: GraphModule, node: Node) -> bool:
    is_layer = is_any(node, (aten.conv1d, aten.conv2d, aten.linear))
    if not is_layer and not has_weight(node):
        return False
    for operand in node.all_input_nodes[1:2] if is_layer else node.all_input_nodes:
        weight = constant_value(module, operand) if operand.op == "get_attr" else None
        if weight is None or (weight := weight.squeeze()).dim() != 2:
            continue
        if _are_bands(weight) or (not is_layer and _are_bands(weight.T)):
            return True
    return False


def on_frames(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> object:
    """A convolution of one channel leaves most of the NPU idle, and a linear layer does not."""
    if x.shape[-2] != 1 or dilation[0] != 1:
        return NotImplemented
    signal = F.pad(x, [padding[0]] * 2) if padding[0] else x
    frames = unfold(signal.squeeze(-2), -1, weight.shape[-1], stride[0])
    if not isinstance(frames, Tensor):
        return NotImplemented
    return F.linear(frames, weight[:, 0], bias).transpose(-2, -1)


def _are_bands(filters: Tensor) -> bool:
    """Most rows pass few frequencies, and not the same ones."""
    if filters.shape[1] < _FEWEST_TAPS:
        return False
    rows = torch.linspace(0, len(filters) - 1, _MOST_EXAMINED).long().unique()
    energies = torch.fft.rfft(filters[rows].detach().double()).abs().square()
    strongest = energies.topk(energies.shape[1] // 4)
    is_narrow = strongest.values.sum(1) > _NARROW * energies.sum(1)
    bands = strongest.indices[is_narrow, 0].unique()
    return len(bands) >= _FEWEST_BANDS and int(is_narrow.sum()) > len(rows) / 2
