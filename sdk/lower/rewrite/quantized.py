"""Applies rewrites to a model that comes quantized, and changes no code that it computes."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import (
    DEQUANTIZE,
    DEQUANTIZE_CHANNELS,
    QUANTIZE,
    Replacement,
    add_weight,
    calls,
    constant_value,
)
from armsdk.lower.graph.kinds import is_float, kind
from armsdk.lower.rewrite.engine import Rules, rewrite_all

_LARGEST_WEIGHT = 127
_WITH_WEIGHTS = kinds.LAYERS | {"batch_norm"}
_PADDINGS = ("constant_pad_nd", "pad")


def with_same_scales(module: GraphModule, rules: Rules) -> None:
    """Rules take weights as floats, and moves of codes need no scale but their neighbour's."""
    coded = _with_float_weights(module)
    known = [
        torch.as_tensor(_value(module, node.args[1])).float().flatten() for node in coded.values()
    ]
    rewrite_all(module, rules, _has_one_computation)
    for weights, original in coded.items():
        weights.replace_all_uses_with(original)
    for layer in module.graph.nodes:
        if (
            kind(layer) in kinds.CONVOLUTIONS | {"linear"}
            and layer.all_input_nodes[1].op == "get_attr"
        ):
            _with_coded_weights(module, layer, torch.cat([torch.empty(0), *known]).unique())
    module.graph.eliminate_dead_code()
    for node in list(module.graph.nodes):
        _pass_scale_on(module, node)
    for node in reversed(module.graph.nodes):
        _pass_scale_back(module, node)
    for node in calls(module, DEQUANTIZE):  # The Arm backend wants one for each reader.
        for reader in list(node.users)[1:]:
            with module.graph.inserting_before(reader):
                reader.replace_input_with(node, module.graph.node_copy(node))
    module.recompile()


def _value(module: GraphModule, argument: Any) -> Any:
    return constant_value(module, argument) if isinstance(argument, Node) else argument


def _with_float_weights(module: GraphModule) -> dict[Node, Node]:
    """Gives the call that each took the place of."""
    coded = {}
    for layer in [node for node in module.graph.nodes if kind(node) in _WITH_WEIGHTS]:
        for operand in layer.all_input_nodes[1:]:
            is_coded = operand.target in (DEQUANTIZE, DEQUANTIZE_CHANNELS)
            if is_coded and (values := constant_value(module, operand)) is not None:
                layer.replace_input_with(operand, weights := add_weight(module, layer, values))
                coded[weights] = operand
    return coded


def _has_one_computation(call: Node, piece: Graph) -> bool:
    """The result of any other would need a scale."""
    operands = zip(piece.find_nodes(op="placeholder"), call.all_input_nodes, strict=True)
    varying = {own for own, operand in operands if operand.op != "get_attr"}
    count = 0
    for node in piece.nodes:
        if node.op == "call_function" and varying.intersection(node.all_input_nodes):
            varying.add(node)
            count += not _only_moves(node)
    return not count or (count == 1 and _has_codes(call.all_input_nodes[0]))


def _only_moves(node: Node) -> bool:
    if kind(node) in _PADDINGS:  # What a maximum passes over stays the least of all codes.
        return kinds.named_arguments(node)["value"] in (None, 0, -math.inf)
    return kind(node) in kinds.COPIES | {"max_pool1d", "narrow"}


def _with_coded_weights(module: GraphModule, layer: Node, known: Tensor) -> None:
    """Only if a scale gives each channel exactly. New weights, as of an average, may have none."""
    source, weights = layer.all_input_nodes[:2]
    values = _value(module, weights)
    if not is_float(weights) or not _has_codes(source):
        return
    scales = [_scale_of(channel, known) for channel in values.flatten(1)]
    if None not in scales:
        add, steps = Replacement(module, layer), torch.tensor(scales)
        codes = (values / steps.view(-1, *[1] * (values.dim() - 1))).round().to(torch.int8)
        operands = map(add.constant, (codes, steps, torch.zeros(len(steps), dtype=torch.long)))
        limits = -_LARGEST_WEIGHT - 1, _LARGEST_WEIGHT
        layer.replace_input_with(
            weights, add(DEQUANTIZE_CHANNELS, *operands, 0, *limits, torch.int8)
        )


def _has_codes(node: Node) -> bool:
    while _only_moves(node):
        node = node.all_input_nodes[0]
    return node.target is DEQUANTIZE


def _scale_of(weights: Tensor, known: Tensor) -> float | None:
    peak = weights.abs().max()
    near = known[((peak / known - (peak / known).round()).abs() < 1e-4) & (peak < 128.5 * known)]
    for scale in (*near, peak / _LARGEST_WEIGHT):
        codes = (weights / scale).round().clamp(-_LARGEST_WEIGHT - 1, _LARGEST_WEIGHT)
        if scale > 0 and torch.allclose(codes * scale, weights, rtol=1e-6, atol=0):
            return float(scale)
    return None


def _pass_scale_on(module: GraphModule, node: Node) -> None:
    if not is_float(node) or not _only_moves(node):
        return
    mover = node.all_input_nodes[0] if kind(node) == "getitem" else node
    sources = list(filter(is_float, mover.all_input_nodes))
    grids = {x.args[1:] if x.target is DEQUANTIZE else None for x in sources}
    if len(grids) == 1 and (grid := grids.pop()) and _only_moves(mover):
        for reader in [user for user in node.users if user.target is not QUANTIZE]:
            _round_between(module, node, reader, grid)


def _pass_scale_back(module: GraphModule, node: Node) -> None:
    is_clamp = kind(node) in kinds.CLAMPS
    grids = {x.args[1:] if x.target is QUANTIZE else None for x in node.users}
    if not (is_clamp or _only_moves(node)) or len(grids) != 1 or not (grid := grids.pop()):
        return
    for source in filter(is_float, node.all_input_nodes):
        # A clamp straight after a layer is part of that layer.
        if source.target is not DEQUANTIZE and (not is_clamp or _only_moves(source)):
            _round_between(module, source, node, grid)


def _round_between(module: GraphModule, source: Node, reader: Node, grid: tuple[Any, ...]) -> None:
    add = Replacement(module, reader)
    reader.replace_input_with(source, add(DEQUANTIZE, add(QUANTIZE, source, *grid), *grid))
