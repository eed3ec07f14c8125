"""Which part of each input an operator needs for a part of its result."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from armsdk.lower.compile.speed_rewrites.pointwise import pointwise_operands
from armsdk.program.plan import Array
from armsdk.tosa import Operator, Value

WINDOWS = ("CONV2D", "DEPTHWISE_CONV2D", "AVG_POOL2D", "MAX_POOL2D")
_NEAREST = 1


@dataclass(frozen=True)
class Spans:
    """For each strip, a range along one axis of a tensor."""

    axis: int
    starts: Array
    stops: Array

    @classmethod
    def even(cls, axis: int, length: int, count: int) -> Self:
        edges = np.arange(count + 1) * length // count
        return cls(axis, edges[:-1], edges[1:])

    def joined(self, other: "Spans") -> "Spans | None":
        if other.axis != self.axis:
            return None
        starts, stops = np.minimum(self.starts, other.starts), np.maximum(self.stops, other.stops)
        return Spans(self.axis, starts, stops)

    def shape(self, value: Value, strip: int) -> tuple[int, ...]:
        length = int(self.stops[strip] - self.starts[strip])
        return (*value.shape[: self.axis], length, *value.shape[self.axis + 1 :])


def needed(operator: Operator, spans: Spans) -> dict[int, Spans] | None:
    """By the position of each input of which a part will do. None if it is indivisible."""
    kind, axis, first = operator.kind, spans.axis, operator.inputs[0]
    if tensors := pointwise_operands(operator):
        return {index: spans for index, value in enumerate(tensors) if value.shape[axis] > 1}
    if kind == "RESCALE":  # With a scale for each channel.
        return {0: spans} if axis < len(first.shape) - 1 else None
    if kind in ("REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN", "CONCAT"):
        along = axis == operator.attributes["axis"]
        return None if along else dict.fromkeys(range(len(operator.inputs)), spans)
    if kind == "MATMUL":
        return {0: {0: spans, 1: spans}, 1: {0: spans}}.get(axis)
    part = None
    if kind in WINDOWS:
        part = _under_window(operator, spans)
    elif kind == "RESIZE":
        part = _before_resize(operator, spans)
    elif kind == "RESHAPE":
        part = _before_reshape(first, operator.output, spans)
    elif kind == "TRANSPOSE":
        part = Spans(operator.attributes["perms"][axis], spans.starts, spans.stops)
    elif kind == "SLICE":
        offset = operator.inputs[1].integers[axis]
        part = Spans(axis, spans.starts + offset, spans.stops + offset)
    return None if part is None else {0: part}


def window_reach(operator: Operator, spans: Spans) -> Spans:
    """The rows or columns that the window covers, padding included."""
    index, attributes = spans.axis - 1, operator.attributes
    if "kernel" in attributes:
        extent = attributes["kernel"][index]
    else:
        taps = operator.inputs[1].shape[index + (operator.kind == "CONV2D")]
        extent = (taps - 1) * attributes["dilation"][index] + 1
    stride, before = attributes["stride"][index], attributes["pad"][2 * index]
    stops = (spans.stops - 1) * stride + extent - before
    return Spans(spans.axis, spans.starts * stride - before, stops)


def _under_window(operator: Operator, spans: Spans) -> Spans | None:
    if spans.axis not in (1, 2):
        return spans if spans.axis == 0 else None
    reach = window_reach(operator, spans)
    starts = np.maximum(reach.starts, 0)
    stops = np.minimum(reach.stops, operator.inputs[0].shape[spans.axis])
    return Spans(spans.axis, starts, stops) if (starts < stops).all() else None


def _before_resize(operator: Operator, spans: Spans) -> Spans | None:
    """Only where each row is repeated, whatever its neighbours are."""
    value, scale, offset, _ = operator.inputs
    rows = np.arange(operator.output.shape[1])
    factor, rest = divmod(len(rows), value.shape[1])
    if operator.attributes["mode"] != _NEAREST or spans.axis != 1 or rest:
        return None
    numerator, denominator = scale.integers[:2]
    nearest = (2 * (rows * denominator + offset.integers[0]) + numerator) // (2 * numerator)
    if numerator != factor * denominator or not np.array_equal(nearest, rows // factor):
        return None
    return Spans(1, spans.starts // factor, -(-spans.stops // factor))


def _before_reshape(source: Value, result: Value, spans: Spans) -> Spans | None:
    outer, inner = math.prod(result.shape[: spans.axis]), math.prod(result.shape[spans.axis + 1 :])
    for axis, length in enumerate(source.shape):
        if length > 1 and math.prod(source.shape[:axis]) == outer:
            step = math.prod(source.shape[axis + 1 :])
            edges, rest = np.divmod(np.array([spans.starts, spans.stops]) * inner, step)
            return None if rest.any() else Spans(axis, *edges)
    return None
