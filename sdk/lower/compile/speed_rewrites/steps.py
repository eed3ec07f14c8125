"""Runs the input layer of a recurrent network once for several steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from armsdk.lower.compile.speed_rewrites.layers import ConvLayer
from armsdk.program.plan import Array
from armsdk.tosa import Builder, DType, Graph, Operator, Rounding, Value, constant, rewrite

_FEWEST_STEPS = 3
_MOST_STEPS = 16  # Their sums are held in RAM together.


def join_steps(graph: Graph) -> Graph:
    """Fetch the weights from external memory once, and not at every step.

    Each step has scales of its own, so the joint layer gives int32 sums, which the steps narrow.
    """
    groups = {layer.rescale: group for group in _groups(graph) for layer in group}
    sums: dict[Operator, Value] = {}

    def rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        if operator not in groups:
            return None
        group = groups[operator]
        first, layer = group[0], next(layer for layer in group if layer.rescale is operator)
        rows = [_row(graph, member) for member in group]
        depth, channels = first.input.count, first.output.count
        if layer is first:
            sequence = graph.producers[first.input].inputs[0]
            sequence = builder.reshape(sequence, (1, 1, sequence.count // depth, depth))
            part = builder.slice(
                sequence, (0, 0, min(rows), 0), (1, 1, max(rows) - min(rows) + 1, depth)
            )
            sums[first.rescale] = first.accumulate(builder, part, first.weights, range(channels))
        start = 0, 0, _row(graph, layer) - min(rows), 0
        return _narrow(
            builder, layer, builder.slice(sums[first.rescale], start, (1, 1, 1, channels))
        )

    return rewrite(graph, rule)


def _groups(graph: Graph) -> Iterator[Sequence[ConvLayer]]:
    """Layers that have the same parameters and read nearby rows of one tensor."""
    groups = defaultdict(list)
    for operator in graph.operators:
        layer = ConvLayer.ending_at(graph, operator)
        if layer and _is_step(graph, layer):
            _, weights, bias, *zero_points = layer.convolution.inputs
            sequence = graph.producers[layer.input].inputs[0]
            zeros = tuple(value.integers for value in zero_points)
            groups[sequence, weights, bias, zeros, _row(graph, layer) // _MOST_STEPS].append(layer)
    return (group for group in groups.values() if len(group) >= _FEWEST_STEPS)


def _is_step(graph: Graph, layer: ConvLayer) -> bool:
    cut, depth = graph.producers.get(layer.input), layer.input.shape[3]
    if not cut or cut.kind != "SLICE" or not layer.is_pointwise:
        return False
    if not layer.input.count == depth == cut.inputs[0].shape[3]:
        return False
    if layer.input.dtype is not DType.INT8:
        return False
    if layer.rescale.attributes["rounding_mode"] != Rounding.SINGLE:
        return False
    _, _, bias, _, weight_zero = layer.convolution.inputs
    weights = layer.weights.astype(np.int64) - weight_zero.integers[0]
    largest = 255 * np.abs(weights).sum(axis=(1, 2, 3)) + np.abs(bias.integers)
    return bool((largest * _powers(layer).astype(float) < DType.INT32.maximum).all())


def _row(graph: Graph, layer: ConvLayer) -> int:
    sequence, start, _ = graph.producers[layer.input].inputs
    return int(np.ravel_multi_index(start.integers[:3], sequence.shape[:3]))


def _powers(layer: ConvLayer) -> Array:
    """What brings each channel to the largest shift of any."""
    shifts = np.array(layer.rescale.inputs[2].integers)
    return np.asarray(1 << shifts.max() - shifts)


def _narrow(builder: Builder, layer: ConvLayer, sums: Value) -> Value:
    """Away from a convolution, the NPU has only one shift for all channels."""
    _, multipliers, shifts, *zero_points = layer.rescale.inputs
    aligned = builder.multiply(sums, constant(_powers(layer).reshape(1, 1, 1, -1), DType.INT32))
    common = constant(np.full(shifts.shape, max(shifts.integers)), DType.INT8)
    operands = [aligned, multipliers, common, *zero_points]
    dtype = layer.output.dtype
    result = builder.add("RESCALE", operands, dtype, **layer.rescale.attributes)
    # This costs nothing, and keeps Vela from repeating the rescale for each gate that is cut out.
    return builder.add("CLAMP", [result], min_val=dtype.minimum, max_val=dtype.maximum)
