"""Writes out a fused attention whose mask is still deep, so that its scores can be reached."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import Replacement, add_weight, calls
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.rewrite.engine import copy_origin, rewrite_call
from armsdk.lower.rewrite.masks.sources import MaskSource, reach
from armsdk.lower.rewrite.masks.values import Samples, values_of

aten = torch.ops.aten

ATTENTION = aten.scaled_dot_product_attention.default


def open_masked_attention(
    module: GraphModule, samples: Samples, sources: Sequence[MaskSource]
) -> bool:
    """Gives whether there was any."""
    deep = {node for source in sources if not source.follows for node in reach(source.node)}
    given = {node: named_arguments(node) for node in calls(module, ATTENTION)}
    masks = {node: x["attn_mask"] for node, x in given.items() if not x["dropout_p"]}
    masks = {
        node: mask
        for node, mask in masks.items()
        if mask and (mask in deep or mask.meta["val"].dtype == torch.bool)
    }
    if not masks:
        return False
    with_empty_rows = {
        node
        for values in values_of(module, masks.values(), samples)
        for node, mask in masks.items()
        if not _visible(values[mask]).any(-1).all()
    }
    biases: dict[Node, Node] = {}  # The layers that share a mask share its float form.
    for node, mask in masks.items():
        if mask.meta["val"].dtype != torch.bool:
            if node not in with_empty_rows:
                rewrite_call(module, node, _attention)
            continue
        if mask not in biases:
            biases[mask] = _choice(module, node, mask, 0, torch.finfo().min)
        if node in with_empty_rows:  # PyTorch gives zeros for a row that sees nothing.
            add, readers = Replacement(module, node), list(node.users)
            sees = add(aten.amax.default, _choice(module, node, mask, 1, 0), [-1], True)
            zeroed = add(aten.mul.Tensor, node, sees)
            node.append(zeroed)
            for reader in readers:
                reader.replace_input_with(node, zeroed)
        node.replace_input_with(mask, biases[mask])
        rewrite_call(module, node, _attention)
    return True


def _visible(mask: Tensor) -> Tensor:
    return mask if mask.dtype == torch.bool else mask > -math.inf


def _choice(module: GraphModule, reader: Node, mask: Node, *numbers: float) -> Node:
    shape = [1] * mask.meta["val"].dim()
    choices = [add_weight(module, reader, torch.full(shape, float(x))) for x in numbers]
    choice = Replacement(module, reader)(aten.where.self, mask, *choices)
    if mask.op == "call_function":
        copy_origin(mask, choice)
    return choice


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    scores = query @ key.transpose(-2, -1)
    scores = scores if scale == 1 else scores * scale
    if is_causal:
        scores = scores + torch.full(scores.shape[-2:], torch.finfo().min).triu(1)
    return (scores + attn_mask).softmax(-1) @ value
