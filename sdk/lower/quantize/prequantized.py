"""Graphs that come with their own quantization parameters, from PT2E or QAT."""

import operator

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from armsdk.lower.graph.editing import (
    DEQUANTIZE,
    DEQUANTIZE_CHANNELS,
    QUANTIZE,
    Replacement,
    calls,
    constant_value,
)
from armsdk.lower.graph.internals import QuantArgs
from armsdk.lower.graph.kinds import is_float
from armsdk.lower.norm.replace import (
    FoundNorm,
    constant_terms,
    find_norms,
    use_norm_operator,
)
from armsdk.lower.quantize.calibration import RECTIFIERS
from armsdk.lower.quantize.operator_kinds import LAYERS
from armsdk.lower.quantize.quantizer import mark_quantized

_QUANTIZERS = (QUANTIZE, torch.ops.quantized_decomposed.quantize_per_channel.default)
_DEQUANTIZERS = (DEQUANTIZE, DEQUANTIZE_CHANNELS)


def is_quantized(graph: GraphModule) -> bool:
    return bool(calls(graph, *_QUANTIZERS, *_DEQUANTIZERS))


def adopt(graph: GraphModule) -> None:
    """Make the graph ready for the Arm backend, and change none of its parameters."""
    use_norm_operator(graph, [norm for norm in find_norms(graph) if _fits_recipe(graph, norm)])
    for layer in calls(graph, *LAYERS):
        _quantize_bias(graph, layer)
    for node in graph.graph.nodes:
        if node.op == "call_function" and _is_quantized_operator(node):
            mark_quantized(node)
    graph.recompile()


def parameters_around(node: Node) -> tuple[QuantArgs, QuantArgs] | None:
    """Those of the first input and the result, if both are quantized."""
    source, results = node.all_input_nodes[0], _readers(node)
    if source.target is not DEQUANTIZE or not results:
        return None
    if any(result.target is not QUANTIZE for result in results):
        return None
    return _parameters(source), _parameters(results[0])


def _parameters(node: Node) -> QuantArgs:
    return QuantArgs(*node.args[1:6])


def _readers(node: Node) -> list[Node]:
    """The users of a node, or of the items of its tuple."""
    return [
        reader
        for user in node.users
        for reader in (user.users if user.target is operator.getitem else [user])
    ]


def _quantize_bias(graph: GraphModule, layer: Node) -> None:
    """Some quantizers leave a bias in float. Its integer form follows from the other scales."""
    if len(layer.all_input_nodes) != 3:
        return
    source, weight, bias = layer.all_input_nodes
    if source.target is not DEQUANTIZE or weight.target not in _DEQUANTIZERS:
        return
    if bias.target in _DEQUANTIZERS or (values := constant_value(graph, bias)) is None:
        return
    weight_scales = map_arg(weight.args[1], lambda node: constant_value(graph, node))
    scales = torch.as_tensor(weight_scales) * _parameters(source).scale
    codes = (values.double() / scales).round() if scales.numel() in (1, len(values)) else None
    limits = torch.iinfo(torch.int32)
    if codes is None or codes.abs().max() > limits.max:
        return
    add = Replacement(graph, layer)
    if weight.target is DEQUANTIZE:
        grid: tuple[object, ...] = (float(scales), 0)
    else:
        grid = (add.constant(scales), add.constant(torch.zeros_like(scales).long()), 0)
    grid += (limits.min, limits.max, torch.int32)
    integer = add(weight.target, add.constant(codes.int()), *grid)
    layer.replace_input_with(bias, integer)


def _fits_recipe(graph: GraphModule, norm: FoundNorm) -> bool:
    around = parameters_around(norm.node)
    return (
        around is not None
        and around[0].dtype == around[1].dtype in (torch.int8, torch.int16)
        and constant_terms(graph, norm) is not None
    )


def _is_quantized_operator(node: Node) -> bool:
    """Whether it lies between dequantize and quantize nodes, alone or with its activation."""
    if node.target in (*_QUANTIZERS, *_DEQUANTIZERS):
        return False
    first = node.all_input_nodes[0] if node.target in RECTIFIERS else node
    first = node if first.target in _DEQUANTIZERS else first
    last = next(iter(node.users), node)
    last = last if last.target in RECTIFIERS and len(node.users) == 1 else node
    floats = [source for source in first.all_input_nodes if is_float(source)]
    return (
        bool(floats)
        and all(source.target in _DEQUANTIZERS for source in floats)
        and all(reader.target in _QUANTIZERS for reader in _readers(last))
    )
