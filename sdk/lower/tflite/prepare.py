"""Brings a quantized file's graph into the form that is shared out, and finds its ends."""

from armsdk.tflite.graph import Subgraph, Tensor
from armsdk.tflite.recurrent import with_recurrent_layers_apart
from armsdk.tflite.shortcuts import with_shortcuts


def prepared(settled: Subgraph) -> Subgraph:
    return with_recurrent_layers_apart(with_shortcuts(settled))


def input_codes(graph: Subgraph, tensor: Tensor) -> Tensor:
    """For a float input that is only quantized, the result of that. Any other stays."""
    readers = [operator for operator in graph.operators if tensor in operator.inputs]
    if tensor.dtype.kind == "f" and [operator.kind for operator in readers] == ["QUANTIZE"]:
        return readers[0].output
    return tensor


def without_conversions(graph: Subgraph) -> Subgraph:
    """The graph between the codes of its float inputs and outputs."""
    sources = {op.output: op.operands[0] for op in graph.operators if op.kind == "DEQUANTIZE"}
    inputs = tuple(input_codes(graph, tensor) for tensor in graph.own_inputs)
    outputs = tuple(sources.get(tensor, tensor) for tensor in graph.own_outputs)
    operators = tuple(operator for operator in graph.operators if operator.output not in inputs)
    return Subgraph(inputs, outputs, operators).with_state(graph.state).pruned()
