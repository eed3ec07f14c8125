"""Swaps height and width. The NPU makes several columns at once, so a narrow map wastes MACs."""

from collections.abc import Sequence

from armsdk.lower.compile.speed_rewrites.mac_array import convolution_cycles, depthwise_cycles
from armsdk.lower.compile.speed_rewrites.transposes import remove_transposes
from armsdk.spec.npu import Npu
from armsdk.tosa import Builder, Graph, Operator, Value, rewrite

_SWAP = (0, 2, 1, 3)
# By kind, how its weights are swapped.
_WINDOWS = {
    "CONV2D": _SWAP,
    "DEPTHWISE_CONV2D": (1, 0, 2, 3),
    "AVG_POOL2D": None,
    "MAX_POOL2D": None,
}
# A transpose moves this many channels at once, so it is left until after a thinner stem.
_FEWEST_CHANNELS = 8
_LEAST_GAIN = 0.04


def swap_height_and_width(npu: Npu, graph: Graph) -> Graph:
    windows = [operator for operator in graph.operators if _is_swappable(operator)]
    before = sum(_cycles(npu, operator, operator.output.shape) for operator in windows)
    after = sum(_cycles(npu, operator, _swapped(operator.output.shape)) for operator in windows)
    if after >= (1 - _LEAST_GAIN) * before:
        return graph
    return remove_transposes(rewrite(graph, _swap))


def _is_swappable(operator: Operator) -> bool:
    return operator.kind in _WINDOWS and operator.inputs[0].shape[3] >= _FEWEST_CHANNELS


def _cycles(npu: Npu, operator: Operator, output: Sequence[int]) -> float:
    if operator.kind == "CONV2D":
        weights = operator.inputs[1].shape
        return convolution_cycles(npu, output, weights[1:3], weights[3])
    kernel = operator.attributes.get("kernel") or operator.inputs[1].shape[:2]
    return depthwise_cycles(npu, output, kernel)


def _swapped(shape: Sequence[int]) -> list[int]:
    return [shape[axis] for axis in _SWAP]


def _swap(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Put a window, with the rescale of its sums, between two transposes."""
    window = graph.producers.get(operator.inputs[0]) if operator.kind == "RESCALE" else operator
    if not window or not _is_swappable(window):
        return None
    weight_order = _WINDOWS[window.kind]
    if (weight_order is None) != (window is operator):
        return None
    value, *parameters = window.inputs
    if weight_order:
        parameters[0] = builder.transpose(parameters[0], weight_order)
    attributes = dict(window.attributes)
    for name in attributes.keys() & {"kernel", "stride", "dilation"}:
        attributes[name] = attributes[name][::-1]
    attributes["pad"] = (*attributes["pad"][2:], *attributes["pad"][:2])
    shape = _swapped(window.output.shape)
    operands = [builder.transpose(value, _SWAP), *parameters]
    result = builder.add(window.kind, operands, window.output.dtype, shape, **attributes)
    if window is not operator:
        result = builder.copy(operator, result, shape=shape)
    return builder.transpose(result, _SWAP)
