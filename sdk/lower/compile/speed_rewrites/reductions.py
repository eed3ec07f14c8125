"""Finds the maximum or minimum over the last axis without pooling, on an Ethos-U85."""

from armsdk.tosa import Builder, DType, Graph, Operator, Value, rewrite

_PAIRWISE = {"REDUCE_MAX": "MAXIMUM", "REDUCE_MIN": "MINIMUM"}
_FEWEST_ELEMENTS = 4096  # For fewer, the extra operations cost more than they save.


def halve_reductions(graph: Graph) -> Graph:
    """Compare one half of each row with the other, until one element is left.

    The pooling unit cannot reduce channels, so Vela gives it the rows as a map of one channel,
    and all its other lanes idle. Elementwise comparisons use them all.
    """
    return rewrite(graph, _halve)


def _halve(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind not in _PAIRWISE:
        return None
    value = operator.inputs[0]
    *rows, length = value.shape
    if operator.attributes["axis"] != len(rows) or length == 1 or value.count < _FEWEST_ELEMENTS:
        return None
    while length > 1:
        half = (length + 1) // 2  # The halves of an odd row share an element, which does no harm.
        starts = ([*[0] * len(rows), start] for start in (0, length - half))
        halves = [builder.slice(value, start, [*rows, half]) for start in starts]
        value, length = _compare(builder, _PAIRWISE[operator.kind], *halves), half
    return value


def _compare(builder: Builder, kind: str, left: Value, right: Value) -> Value:
    """TOSA compares only int32. Vela makes one narrow operation of the four."""
    if left.dtype is DType.INT32:
        return builder.binary(kind, left, right)
    wide = [builder.rescale(value, DType.INT32) for value in (left, right)]
    return builder.rescale(builder.binary(kind, *wide), left.dtype)
