"""Finds the index of each axis in x[i, j], which Arm's passes merge into i * columns + j.

With j out of range the sum can still be in range, and then names another element.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.editing import is_call
from armsdk.tosa import Graph, Operator, Value, cut

aten = torch.ops.aten

_KINDS = {aten.index.Tensor: "GATHER", aten.index_put.default: "SCATTER"}


class Indexing(NamedTuple):
    kind: str
    lengths: tuple[int, ...]  # Of the axes that have an index.
    elements: int  # Of the whole tensor.


def indexings(module: GraphModule) -> list[Indexing]:
    found = []
    for node in module.graph.nodes:
        for target, kind in _KINDS.items():
            if is_call(node, target):
                arguments: Any = node.args
                shape = arguments[0].meta["val"].shape
                pairs = zip(shape, arguments[1], strict=False)
                lengths = tuple(int(length) for length, index in pairs if index is not None)
                found.append(Indexing(kind, lengths, int(math.prod(shape))))
    return found


def axis_indices(
    graph: Graph, operator: Operator, known: Sequence[Indexing]
) -> list[tuple[Value, int]]:
    """Each varying index that was merged for this operator, with the length of its axis."""
    table, summands = operator.inputs[0], list(_summands(graph, operator.inputs[1]))
    scaled = []
    for summand in summands:
        if _fixed(graph, summand):
            continue
        product = graph.producers.get(summand)
        factor = product and product.kind == "MUL" and _source(graph, product.inputs[1])
        if not product or not factor or factor.data is None or len(set(factor.integers)) != 1:
            return []
        scaled.append((product.inputs[0], factor.integers[0]))
    candidates = [
        [(math.prod(lengths[axis + 1 :]), length) for axis, length in enumerate(lengths)]
        for kind, lengths, elements in known
        if (kind, math.prod(lengths), elements) == (operator.kind, table.shape[1], table.count)
    ]
    fitting = [axes for axes in candidates if {stride for _, stride in scaled} <= dict(axes).keys()]
    if len(summands) < 2 or not fitting:
        return []
    # Where several fit, the longest axis refuses no valid index.
    return [
        (index, max(length for axes in fitting for own, length in axes if own == stride))
        for index, stride in scaled
    ]


def _summands(graph: Graph, value: Value) -> Iterator[Value]:
    value = _source(graph, value)
    if (total := graph.producers.get(value)) and total.kind == "ADD":
        for operand in total.inputs:
            yield from _summands(graph, operand)
    else:
        yield value


def _source(graph: Graph, value: Value) -> Value:
    while (move := graph.producers.get(value)) and move.kind in ("RESHAPE", "TILE"):
        value = move.inputs[0]
    return value


def _fixed(graph: Graph, value: Value) -> bool:
    return {value, *cut(graph, [value]).consumers}.isdisjoint(graph.inputs)
