"""Writes a plan into a graph, and gives the float graphs that it stands for."""

from collections.abc import Mapping
from dataclasses import astuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import DEQUANTIZE, DEQUANTIZE_CHANNELS, QUANTIZE, Inserter
from armsdk.lower.graph.kinds import kind
from armsdk.lower.graph.listing import Listing
from armsdk.lower.quantize.tune.network import EXACT, ROUNDED, Network, copy_of
from armsdk.lower.quantize.tune.operators import writer_of
from armsdk.lower.quantize.tune.plan import (
    LARGEST_WEIGHT_CODE,
    Grid,
    Plan,
    RealWeights,
    RoundedWeights,
)


def quantized_graph(network: Network, plan: Plan) -> GraphModule:
    module = copy_of(network.module)
    for node in list(module.graph.nodes):
        if grid := plan.grids.get(node.name):
            for conversion in (node, *node.users) if grid != Grid.of(node) else ():
                conversion.args = (conversion.args[0], *astuple(grid))
        elif node.name in plan.rounded:
            set_weights(module, node, plan.rounded[node.name])
    module.graph.eliminate_dead_code()
    for node in module.graph.nodes:
        node.meta = {key: value for key, value in node.meta.items() if key not in (EXACT, ROUNDED)}
    return GraphModule(module, module.graph)


def float_listing(network: Network, weights: Mapping[str, RealWeights]) -> Listing:
    """The network's calls with these weights, and without any rounding."""
    module = copy_of(network.module)
    for node in list(module.graph.nodes):
        if node.name in weights:
            terms = weights[node.name].weight, weights[node.name].bias
            _set_terms(node, *(_constant(module, node, term) for term in terms))
    # From the last, so that a tensor that is rounded twice is followed to its source.
    for node in reversed(list(module.graph.nodes)):
        if node.target in (DEQUANTIZE, DEQUANTIZE_CHANNELS):
            if EXACT in node.meta and writer_of(node.all_input_nodes[0]).op == "get_attr":
                node.replace_all_uses_with(_constant(module, node, node.meta[EXACT]))
            elif node.all_input_nodes[0].target is QUANTIZE:
                node.replace_all_uses_with(node.all_input_nodes[0].all_input_nodes[0])
    module.graph.eliminate_dead_code()
    return Listing.of(module)


def set_weights(module: GraphModule, layer: Node, weights: RoundedWeights) -> None:
    """The bias gets its scale from the grid on which the layer reads its input."""

    def dequantized(
        values: Tensor, steps: Tensor, axis: int, limit: int, dtype: torch.dtype
    ) -> Node:
        codes = (values.double() / steps).round().to(dtype)
        parts = codes, steps.flatten(), torch.zeros(len(steps), dtype=torch.int64)
        operands = [_constant(module, layer, part) for part in parts]
        node = Inserter(layer, layer)(DEQUANTIZE_CHANNELS, *operands, axis, -limit, limit, dtype)
        node.meta |= {EXACT: values, ROUNDED: values}
        return node

    axis = int("transpose" in kind(layer))
    bias_steps = weights.steps.flatten() * Grid.of(layer.all_input_nodes[0]).scale
    _set_terms(
        layer,
        dequantized(weights.weight, weights.steps, axis, LARGEST_WEIGHT_CODE, torch.int8),
        dequantized(weights.bias, bias_steps, 0, 2**31 - 1, torch.int32),
    )


def set_constant(module: GraphModule, reader: Node, constant: Node, grid: Grid) -> None:
    """Round a constant operand again, from its exact value, for this reader alone."""
    exact = constant.meta[EXACT]
    codes = QUANTIZE(exact.float(), *astuple(grid))
    node = Inserter(reader, reader)(DEQUANTIZE, _constant(module, reader, codes), *astuple(grid))
    node.meta |= {EXACT: exact, ROUNDED: DEQUANTIZE(codes, *astuple(grid))}
    reader.replace_input_with(constant, node)


def _set_terms(layer: Node, weight: Node, bias: Node) -> None:
    layer.args = (layer.args[0], weight, bias, *layer.args[3:])
    layer.kwargs = {key: value for key, value in layer.kwargs.items() if key != "bias"}


def _constant(module: GraphModule, reader: Node, tensor: Tensor) -> Node:
    names = (f"_tuned_{reader.name}_{index}" for index in range(1 << 16))
    name = next(name for name in names if not hasattr(module, name))
    module.register_buffer(name, tensor.detach().contiguous())
    with module.graph.inserting_before(reader):
        return module.graph.get_attr(name)
