"""Small tools for passes that edit a graph with quantize and dequantize nodes."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
import torch.ao.quantization.fx._decomposed  # Defines the operators below.
from torch.fx import Graph, Node

QUANTIZE = torch.ops.quantized_decomposed.quantize_per_tensor.default
DEQUANTIZE = torch.ops.quantized_decomposed.dequantize_per_tensor.default
DEQUANTIZE_CHANNELS = torch.ops.quantized_decomposed.dequantize_per_channel.default

_ORIGIN_FIELDS = ("nn_module_stack", "stack_trace", "source_fn_stack", "torch_fn")


def is_call(node: object, target: object) -> bool:
    """Whether `node` calls this ATen operator, or its twin in the edge dialect."""
    return isinstance(node, Node) and target in (node.target, getattr(node.target, "_op", None))


def results_of(graph: Graph) -> list[Node]:
    """What a flat graph returns."""
    return list(cast(Sequence[Node], graph.output_node().args[0]))


def set_results(graph: Graph, results: Sequence[Node]) -> None:
    graph.output_node().args = (tuple(results),)


class Inserter:
    """Adds calls in front of `before`, which reports then attribute to the layer of `origin`."""

    def __init__(self, before: Node, origin: Node) -> None:
        self._before = before
        self._origin = {key: origin.meta[key] for key in _ORIGIN_FIELDS if key in origin.meta}

    def __call__(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Node:
        graph = self._before.graph
        with graph.inserting_before(self._before):
            node = graph.call_function(target, args, kwargs)
        node.meta.update(self._origin)
        return node


def move_result(graph: Graph, position: int, target: Callable[..., Any], argument: Any) -> None:
    """Reshape or permute a result. Done to its codes, that can join the delegate before it."""
    results = results_of(graph)
    result = results[position]
    call = Inserter(graph.output_node(), result)
    if is_call(result, DEQUANTIZE):
        codes, *grid = result.args
        results[position] = call(DEQUANTIZE, call(target, codes, argument), *grid, **result.kwargs)
    else:
        results[position] = call(target, result, argument)
    set_results(graph, results)
