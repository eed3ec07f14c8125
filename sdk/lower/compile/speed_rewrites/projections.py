"""Splits a fully connected layer whose result is only cut into parts, as in attention."""

from collections.abc import Iterator

import numpy as np

from armsdk.lower.compile.speed_rewrites.layers import ConvLayer
from armsdk.tosa import Builder, Graph, Operator, Value, rewrite


def split_projections(graph: Graph) -> Graph:
    """Give Q, K and V a layer each.

    The MACs and the weights are the same. Each part is then written where it is needed, and not
    copied out of the joint result row by row.
    """
    parts: dict[Operator, tuple[ConvLayer, range]] = {}
    for operator in graph.operators:
        if layer := ConvLayer.ending_at(graph, operator):
            parts.update((cut, (layer, span)) for cut, span in _parts(graph, layer).items())

    def rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        if operator not in parts:
            return None
        layer, channels = parts[operator]
        builder.module = layer.convolution.module
        result = layer.build(builder, layer.input, layer.weights[list(channels)], channels)
        return builder.reshape(result, operator.output.shape)

    return rewrite(graph, rule)


def _parts(graph: Graph, layer: ConvLayer) -> dict[Operator, range]:
    """The channels that each slice takes, if the result is only reshaped and cut into channels."""
    readers = list(_readers(graph, layer.output))
    if all(reader and reader.inputs[0] is layer.output for reader in readers):
        return {}  # The NPU reads such slices in place.
    depth = layer.output.shape[3]
    if layer.output.count == depth or any(not r or r.kind != "SLICE" for r in readers):
        return {}
    places = np.arange(layer.output.count).reshape(-1, depth)
    parts = {}
    for reader in filter(None, readers):
        source, start, size = reader.inputs
        window = (slice(a, a + n) for a, n in zip(start.integers, size.integers, strict=True))
        taken = places.reshape(source.shape)[tuple(window)].ravel()
        channels = range(taken[0], taken[0] + taken.size // len(places))
        if not np.array_equal(taken, places[:, channels.start : channels.stop].ravel()):
            return {}
        parts[reader] = channels
    return parts if sum(map(len, parts.values())) <= depth else {}


def _readers(graph: Graph, value: Value) -> Iterator[Operator | None]:
    """What reads a value, in any shape. None stands for the graph's caller."""
    if value in graph.outputs:
        yield None
    for reader in graph.consumers.get(value, []):
        yield from _readers(graph, reader.output) if reader.kind == "RESHAPE" else [reader]
