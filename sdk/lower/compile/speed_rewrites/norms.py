"""Runs a group or instance norm on the NHWC map itself.

It is lowered as rows of one channel each, between two transposes of the whole map. In NHWC, a
depthwise kernel of ones sums those rows, and only a few numbers for each row are transposed.
"""

from dataclasses import dataclass

from armsdk.lower.compile.speed_rewrites.layers import window_sums
from armsdk.lower.compile.speed_rewrites.pointwise import pointwise_operands
from armsdk.lower.compile.speed_rewrites.transposes import remove_transposes
from armsdk.tosa import Builder, Graph, Operator, Value, rewrite

_TO_NCHW = (0, 3, 1, 2)
_FEWEST_CHANNELS = 8  # That a depthwise step takes at once.
_FEWEST_ELEMENTS = 2048
_LONGEST_ROW = 1024


@dataclass(frozen=True)
class _Rows:
    """A map, and the operators that work on it as rows."""

    source: Value
    start: Value
    operators: frozenset[Operator]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """The map as [1, rows of a channel, length of a row, channels]."""
        depth, length = self.source.shape[3], self.start.shape[-1]
        return 1, self.source.count // (depth * length), length, depth


def normalize_in_place(graph: Graph) -> Graph:
    found = filter(None, (_find_rows(graph, operator) for operator in graph.operators))
    owners = {operator: rows for rows in found for operator in rows.operators}
    moved: dict[Value, Value] = {}

    def rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        if (rows := owners.get(operator)) is None:
            return None
        if rows.start not in moved:
            moved[rows.start] = builder.reshape(rows.source, rows.shape)
        if operator.kind == "REDUCE_SUM":
            widening = graph.producers[operator.inputs[0]]
            narrow, zero_point = widening.inputs[0], widening.inputs[3]
            sums = window_sums(builder, moved[narrow], (1, rows.shape[2]), zero_point)
            by_channel = builder.transpose(builder.reshape(sums, rows.shape[1::2]), (1, 0))
            return builder.reshape(by_channel, operator.output.shape)
        if operator.kind == "RESHAPE":
            result = builder.reshape(moved[operator.inputs[0]], rows.source.shape)
            return builder.transpose(result, _TO_NCHW)
        tensors = [
            moved.get(value) or _per_row(builder, value, rows)
            for value in pointwise_operands(operator)
        ]
        operands = [*tensors, *operator.inputs[len(tensors) :]]
        moved[operator.output] = builder.add(
            operator.kind, operands, operator.output.dtype, rows.shape, **operator.attributes
        )
        # Nothing reads this, but it keeps the new operator in the graph for those that follow.
        return builder.add("IDENTITY", [moved[operator.output]], shape=operator.output.shape)

    rewritten = rewrite(graph, rule)
    return graph if rewritten is graph else remove_transposes(rewritten)


def _find_rows(graph: Graph, transpose: Operator) -> _Rows | None:
    """Follow a transpose to NCHW, if all that comes of it is arithmetic along rows."""
    if transpose.kind != "TRANSPOSE" or transpose.attributes["perms"] != _TO_NCHW:
        return None
    source, reshape = transpose.inputs[0], graph.only_consumer(transpose.output)
    batch, height, width, depth = source.shape
    if batch > 1 or depth < _FEWEST_CHANNELS or source.count < _FEWEST_ELEMENTS:
        return None
    if not reshape or reshape.kind != "RESHAPE":
        return None
    *outer, length = reshape.output.shape
    if height * width % length or not 1 < length <= _LONGEST_ROW:
        return None
    values, operators = {reshape.output}, set()
    for operator in graph.operators:
        if values.isdisjoint(operator.inputs):
            continue
        operators.add(operator)
        if tensors := pointwise_operands(operator):
            if any(v not in values and v.count > 1 and v.shape != (*outer, 1) for v in tensors):
                return None
            values.add(operator.output)
        elif not _is_row_sum(graph, operator) and (
            operator.kind != "RESHAPE" or operator.output.shape != transpose.output.shape
        ):
            return None
    if not values.isdisjoint(graph.outputs):
        return None
    return _Rows(source, reshape.output, frozenset(operators))


def _is_row_sum(graph: Graph, operator: Operator) -> bool:
    """Of 8- or 16-bit values that were only widened."""
    wide = operator.inputs[0]
    if operator.kind != "REDUCE_SUM" or operator.attributes["axis"] != len(wide.shape) - 1:
        return False
    widening = graph.producers[wide]
    if widening.kind != "RESCALE" or widening.attributes["input_unsigned"]:
        return False
    narrow, multiplier, shift, *_ = widening.inputs
    return narrow.dtype.bits <= 16 and multiplier.integers == (1 << shift.integers[0],)


def _per_row(builder: Builder, factor: Value, rows: _Rows) -> Value:
    if factor.count == 1:
        return builder.reshape(factor, (1, 1, 1, 1))
    _, count, _, depth = rows.shape
    by_row = builder.transpose(builder.reshape(factor, (depth, count)), (1, 0))
    return builder.reshape(by_row, (1, count, 1, depth))
