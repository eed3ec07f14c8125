"""Builds the strips of a stretch, and joins their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armsdk.lower.compile.speed_rewrites.averages import is_global_average
from armsdk.lower.compile.speed_rewrites.layers import window_sums
from armsdk.lower.compile.strips.spans import WINDOWS, Spans, needed, window_reach
from armsdk.tosa import Builder, Graph, Operator, Value, constant, rewrite


@dataclass(frozen=True, eq=False)
class Stretch:
    """Operators of which only the last gives anything to the rest of the graph."""

    operators: tuple[Operator, ...]
    spans: Mapping[Value, Spans]  # Of their results.
    count: int


def cut_into_strips(graph: Graph, stretches: Sequence[Stretch]) -> Graph:
    by_last = {stretch.operators[-1]: stretch for stretch in stretches}

    def rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        if (stretch := by_last.get(operator)) is None:
            return None
        strips = [_Strip(builder, stretch, index) for index in range(stretch.count)]
        if is_global_average(operator):
            return _average(builder, operator, strips)
        pieces = [strip.build(stretch.operators) for strip in strips]
        return builder.concat(pieces, stretch.spans[operator.output].axis)

    return rewrite(graph, rule)


def _average(builder: Builder, pool: Operator, strips: Sequence["_Strip"]) -> Value:
    """Sums each strip by itself, with the arithmetic that TOSA defines for AVG_POOL2D."""
    value, zero_point, output_zero_point = pool.inputs
    total = None
    for strip in strips:
        piece = strip.build(strip.stretch.operators[:-1])
        builder.module = pool.module
        sums = window_sums(builder, piece, piece.shape[1:3], zero_point)
        total = sums if total is None else builder.binary("ADD", total, sums)
    assert total is not None
    count = value.shape[1] * value.shape[2]
    bits = (count - 1).bit_length()
    multiplier = (2**30 + 1 << bits) // count
    return builder.rescale(
        total, value.dtype, multiplier, 30 + bits, output_zero_point=output_zero_point.integers[0]
    )


class _Strip:
    def __init__(self, builder: Builder, stretch: Stretch, index: int) -> None:
        self.stretch = stretch
        self._builder = builder
        self._index = index
        self._pieces: dict[Value, Value] = {}

    def build(self, operators: Sequence[Operator]) -> Value:
        for operator in operators:
            self._builder.module = operator.module
            self._pieces[operator.output] = self._piece(operator)
        return self._pieces[operators[-1].output]

    def _piece(self, operator: Operator) -> Value:
        builder, index = self._builder, self._index
        spans = self.stretch.spans[operator.output]
        parts = needed(operator, spans) or {}
        shape = spans.shape(operator.output, index)
        if operator.kind == "SLICE":
            return self._take(operator.inputs[0], parts[0], operator.inputs[1].integers, shape)
        inputs = [
            self._take(value, parts[position]) if position in parts else value
            for position, value in enumerate(operator.inputs)
        ]
        if operator.kind == "RESHAPE":
            return builder.reshape(inputs[0], shape)
        attributes = dict(operator.attributes)
        if operator.kind in WINDOWS and spans.axis:
            reach, pad = window_reach(operator, spans), list(attributes["pad"])
            pad[2 * spans.axis - 2] = int(parts[0].starts[index] - reach.starts[index])
            pad[2 * spans.axis - 1] = int(reach.stops[index] - parts[0].stops[index])
            attributes["pad"] = tuple(pad)
        if operator.kind != "RESIZE":
            return builder.add(operator.kind, inputs, operator.output.dtype, shape, **attributes)
        factor = operator.output.shape[1] // operator.inputs[0].shape[1]
        repeated = (shape[0], inputs[0].shape[1] * factor, *shape[2:])
        result = builder.add("RESIZE", inputs, operator.output.dtype, repeated, **attributes)
        return self._slice(result, [0, int(spans.starts[index]) % factor, 0, 0], shape)

    def _take(
        self,
        value: Value,
        spans: Spans,
        start: Sequence[int] | None = None,
        shape: Sequence[int] | None = None,
    ) -> Value:
        """A part of a value, from this strip's piece of it or else from the whole."""
        corner = list(start or [0] * len(value.shape))
        corner[spans.axis] = int(spans.starts[self._index])
        if value in self._pieces:
            corner[spans.axis] -= int(self.stretch.spans[value].starts[self._index])
        shape = shape or spans.shape(value, self._index)
        return self._slice(self._pieces.get(value, value), corner, shape)

    def _slice(self, value: Value, start: Sequence[int], shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        if value.data is None:
            return self._builder.slice(value, start, shape)
        window = tuple(slice(a, a + length) for a, length in zip(start, shape, strict=True))
        return constant(np.asarray(value.data)[window], value.dtype)
