"""Swaps height and width. The NPU makes several columns at once, so a narrow map wastes MACs."""

from collections.abc import Sequence
from functools import partial

from armsdk.lower.compile.speed_rewrites.transposes import remove_transposes
from armsdk.npu.timing.layers import convolution_cycles, depthwise_cycles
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


def swap_height_and_width(npu: Npu, graph: Graph, *, from_input: bool = False) -> Graph:
    """`from_input` takes a thin stem too, which pays if the input is small and the stem wide."""
    fewest = 1 if from_input else _FEWEST_CHANNELS
    windows = {operator for operator in graph.operators if _is_swappable(operator, fewest)}
    if from_input and all(_is_swappable(operator, _FEWEST_CHANNELS) for operator in windows):
        return graph
    before = sum(_cycles(npu, operator, operator.output.shape) for operator in windows)
    after = sum(_cycles(npu, operator, _swapped(operator.output.shape)) for operator in windows)
    if after >= (1 - _LEAST_GAIN) * before:
        return graph
    return rewrite(remove_transposes(rewrite(graph, partial(_swap, windows))), _pool_in_any_order)


def _is_swappable(operator: Operator, fewest_channels: int) -> bool:
    is_thick = operator.kind in _WINDOWS and operator.inputs[0].shape[3] >= fewest_channels
    return is_thick and not _pools_whole_columns(operator)


def _pools_whole_columns(operator: Operator) -> bool:
    if "kernel" not in operator.attributes or any(operator.attributes["pad"]):
        return False
    return bool(operator.attributes["kernel"][0] == operator.inputs[0].shape[1] > 1) and (
        operator.output.shape[2] == operator.inputs[0].shape[2]
    )


def _pool_in_any_order(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """A map that is flattened to a column of pixels, and then pooled whole, need not be swapped."""
    if not _pools_whole_columns(operator) or operator.attributes["kernel"][1] != 1:
        return None
    column = operator.inputs[0]
    flattening = graph.producers.get(column)
    swap = flattening and flattening.kind == "RESHAPE" and graph.producers.get(flattening.inputs[0])
    if not swap or tuple(swap.attributes.get("perms", ())) != _SWAP:
        return None
    batch, height, width, _ = swap.output.shape
    if (batch, height * width) != column.shape[:2]:
        return None
    return builder.copy(operator, builder.reshape(swap.inputs[0], column.shape))


def _cycles(npu: Npu, operator: Operator, output: Sequence[int]) -> float:
    if operator.kind == "CONV2D":
        weights = operator.inputs[1].shape
        return convolution_cycles(npu, output, weights[1:3], weights[3])
    kernel = operator.attributes.get("kernel") or operator.inputs[1].shape[:2]
    return depthwise_cycles(npu, output, kernel)


def _swapped(shape: Sequence[int]) -> list[int]:
    return [shape[axis] for axis in _SWAP]


def _swap(
    windows: set[Operator], graph: Graph, operator: Operator, builder: Builder
) -> Value | None:
    """Put a window, with the rescale of its sums, between two transposes."""
    window = graph.producers.get(operator.inputs[0]) if operator.kind == "RESCALE" else operator
    if not window or window not in windows:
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
