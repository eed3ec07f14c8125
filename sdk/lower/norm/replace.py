"""Finds ATen's normalizations, and replaces them with armsdk::normalize or with plain operators."""

import math
import operator
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from armsdk.errors import InputError
from armsdk.lower.graph.editing import Replacement, calls, constant_value, loosen_views, replacing
from armsdk.lower.graph.origin import describe
from armsdk.lower.graph.pins import is_conversion
from armsdk.lower.norm.moments import MAX_GROUP_SIZE
from armsdk.lower.norm.operator import NORMALIZE

aten = torch.ops.aten

_GROUP_NORMS = (aten.group_norm.default, aten.native_group_norm.default)
_LAYER_NORMS = (aten.layer_norm.default, aten.native_layer_norm.default)
# Decomposing instance_norm gives the second, on a batch of one.
_INSTANCE_NORMS = (aten.instance_norm.default, aten._native_batch_norm_legit.no_stats)


@dataclass(frozen=True)
class FoundNorm:
    node: Node
    layout: tuple[int, int, int, int]  # Batch, groups, channels in a group, positions.
    weight: Node | None
    bias: Node | None
    eps: float

    @property
    def group_size(self) -> int:
        return self.layout[2] * self.layout[3]


def find_norms(module: GraphModule) -> list[FoundNorm]:
    """In graph order. They are replaced from the last, since one's terms may be another."""
    found = [
        _read(module, node)
        for node in calls(module, *_GROUP_NORMS, *_LAYER_NORMS, *_INSTANCE_NORMS)
        if not is_conversion(node)
    ]
    return [norm for norm in found if norm and not _statistics_are_used(norm.node)]


def use_norm_operator(module: GraphModule, norms: Sequence[FoundNorm]) -> None:
    for norm in reversed(norms):
        if norm.group_size > MAX_GROUP_SIZE:
            raise InputError(
                f"{describe(norm.node)} normalizes groups of {norm.group_size:,} elements, and "
                f"the limit is {MAX_GROUP_SIZE:,}. Use more groups or a smaller input."
            )
        channels = norm.layout[1] * norm.layout[2]
        terms = constant_terms(module, norm)
        weight, bias = terms or ([1.0] * channels, [0.0] * channels)
        with _replacing(module, norm) as add:
            result = add(NORMALIZE, norm.node.args[0], list(norm.layout), weight, bias, norm.eps)
            if terms is None:
                _apply_terms(add, norm, result)
    _tidy(module)


def decompose_norms(module: GraphModule, norms: Sequence[FoundNorm]) -> None:
    """Exact in float. Quantized, it rounds every step to the precision of the activations."""
    for norm in reversed(norms):
        with _replacing(module, norm) as add:
            shape = (1, norm.layout[0] * norm.layout[1], norm.group_size)
            rows = add(aten.reshape.default, norm.node.args[0], shape)
            centred = add(aten.sub.Tensor, rows, add(aten.mean.dim, rows, [2], True))
            variance = add(aten.mean.dim, add(aten.mul.Tensor, centred, centred), [2], True)
            inverse = add(aten.rsqrt.default, add(aten.add.Tensor, variance, norm.eps))
            result = add(aten.mul.Tensor, centred, inverse)
            _apply_terms(add, norm, result)
    _tidy(module)


def constant_terms(module: GraphModule, norm: FoundNorm) -> tuple[list[float], list[float]] | None:
    """Weight and bias as numbers, or None if the model computes them from its inputs."""
    channels = norm.layout[1] * norm.layout[2]
    weight = constant_value(module, norm.weight) if norm.weight else torch.ones(channels)
    bias = constant_value(module, norm.bias) if norm.bias else torch.zeros(channels)
    if weight is None or bias is None:
        return None
    return weight.flatten().tolist(), bias.flatten().tolist()


def _read(module: GraphModule, node: Node) -> FoundNorm | None:
    named: Any = node.normalized_arguments(module, normalize_to_only_use_kwargs=True)
    named = named.kwargs
    shape = named["input"].meta["val"].shape
    if node.target in _LAYER_NORMS:
        size = math.prod(named["normalized_shape"])
        layout = (shape.numel() // size, 1, size, 1)
    elif node.target in _GROUP_NORMS:
        groups = named.get("num_groups") or named["group"]
        layout = (shape[0], groups, shape[1] // groups, shape[2:].numel())
    elif named.get("running_mean") is None and ("use_input_stats" in named or shape[0] == 1):
        layout = (shape[0], shape[1], 1, shape[2:].numel())
    else:
        return None
    return FoundNorm(node, layout, named["weight"], named["bias"], named["eps"])


def _statistics_are_used(node: Node) -> bool:
    if isinstance(node.meta["val"], torch.Tensor):
        return False
    return any(user.args[1] != 0 and user.users for user in node.users)


def _replacing(module: GraphModule, norm: FoundNorm) -> AbstractContextManager[Replacement]:
    """Prepare the users of a norm for a result that is one contiguous tensor."""
    if not norm.node.all_input_nodes[0].meta["val"].is_contiguous():
        loosen_views(module)
    for user in list(norm.node.users):
        if user.target is operator.getitem:
            user.replace_all_uses_with(norm.node)
            module.graph.erase_node(user)
    return replacing(module, norm.node)


def _apply_terms(add: Replacement, norm: FoundNorm, result: Node) -> None:
    batch, groups, channels, positions = norm.layout
    # The NPU works along the last axis, so one of length 1 would be many times slower.
    term_shape = (1, groups * channels, 1) if positions > 1 else (1, 1, groups * channels)
    shape = (
        (batch, groups * channels, positions) if positions > 1 else (1, batch, groups * channels)
    )
    result = add(aten.reshape.default, result, shape)
    for target, term in ((aten.mul.Tensor, norm.weight), (aten.add.Tensor, norm.bias)):
        if term is not None:
            result = add(target, result, add(aten.reshape.default, term, term_shape))
    add(aten.reshape.default, result, list(norm.node.all_input_nodes[0].meta["val"].shape))


def _tidy(module: GraphModule) -> None:
    module.graph.eliminate_dead_code()
    module.recompile()
