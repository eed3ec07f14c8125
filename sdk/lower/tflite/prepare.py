"""Refuses what cannot be deployed, and settles all that is known before the model runs."""

from dataclasses import replace
from typing import TypeAlias

from armsdk.errors import InputError
from armsdk.program.plan import Array, Sample
from armsdk.reference.litert import run_litert
from armsdk.tflite.cpu import no_kernel_error
from armsdk.tflite.flatbuffer import TfliteFile
from armsdk.tflite.graph import Subgraph, Tensor

Trace: TypeAlias = dict[int, Array]  # What each tensor holds for one sample, by its index.

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_CONTROL_FLOW = ("CALL_ONCE", "IF", "WHILE")
_OF_SHAPES = ("RANK", "SHAPE", "ZEROS_LIKE")


def refuse_unsupported(graph: Subgraph) -> None:
    if custom := [operator for operator in graph.operators if operator.is_custom]:
        raise no_kernel_error(dict.fromkeys(custom, "a custom operator"))
    if branches := [operator for operator in graph.operators if operator.kind in _CONTROL_FLOW]:
        raise no_kernel_error(dict.fromkeys(branches, "control flow"))
    computed = [t for op in graph.operators if op.kind not in _CONVERSIONS for t in op.outputs]
    if any(t.dtype.kind == "f" for t in computed) and not any(t.scales for t in computed):
        raise InputError(
            "The model computes in float, and the NPU needs integer activations. Convert it again "
            "with full integer quantization: give TFLiteConverter a representative_dataset and "
            "set target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]. "
            "Or give armsdk the PyTorch or ONNX model, which it quantizes itself."
        )


def trace(file: TfliteFile, sample: Sample) -> Trace:
    """Run the user's own bytes, so that no fault in reading them can reach the reference."""
    indices = [tensor.index for tensor in file.graph.tensors if tensor.data is None]
    return dict(zip(indices, run_litert(file.data, sample, indices), strict=True))


def settled(graph: Subgraph, values: Trace) -> Subgraph:
    """Give each tensor the shape that it had in a run, and fold what no input's values reach.

    With an open batch size, a file computes shapes as it runs, and stores only guesses of them.
    """
    tensors = {t: replace(t, shape=values[t.index].shape) for t in graph.tensors if t.data is None}
    operators = []
    for operator in graph.operators:
        inputs = tuple(t and tensors.get(t, t) for t in operator.inputs)
        if operator.kind in _OF_SHAPES or all(t is None or t.data is not None for t in inputs):
            tensors |= {t: replace(tensors[t], data=values[t.index]) for t in operator.outputs}
        else:
            outputs = tuple(tensors[t] for t in operator.outputs)
            operators.append(replace(operator, inputs=inputs, outputs=outputs))
    ends = [tuple(tensors.get(t, t) for t in side) for side in (graph.inputs, graph.outputs)]
    return Subgraph(ends[0], ends[1], tuple(operators)).pruned()


def input_codes(graph: Subgraph, tensor: Tensor) -> Tensor:
    """For a float input that is only quantized, the result of that. Any other stays."""
    readers = [operator for operator in graph.operators if tensor in operator.inputs]
    if tensor.dtype.kind == "f" and [operator.kind for operator in readers] == ["QUANTIZE"]:
        return readers[0].output
    return tensor


def without_conversions(graph: Subgraph) -> Subgraph:
    """The graph between the codes of its float inputs and outputs."""
    sources = {op.output: op.operands[0] for op in graph.operators if op.kind == "DEQUANTIZE"}
    inputs = tuple(input_codes(graph, tensor) for tensor in graph.inputs)
    outputs = tuple(sources.get(tensor, tensor) for tensor in graph.outputs)
    operators = tuple(operator for operator in graph.operators if operator.output not in inputs)
    return Subgraph(inputs, outputs, operators).pruned()
