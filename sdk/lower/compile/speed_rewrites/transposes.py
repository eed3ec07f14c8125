"""Removes transposes by running the operators between them in another order of axes."""

from collections.abc import Iterator, Sequence
from functools import partial

from armsdk.lower.compile.speed_rewrites.pointwise import narrows_sums, pointwise_operands, regions
from armsdk.tosa import Builder, DType, Graph, Operator, Value, constant, rewrite

Permutation = tuple[int, ...]

_WITH_AXIS = ("CONCAT", "REVERSE", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_SUM")
_WITH_SHAPES = ("PAD", "SLICE", "TILE")  # Their shape operands have one row for each axis.


def remove_transposes(graph: Graph) -> Graph:
    if all(operator.kind != "TRANSPOSE" for operator in graph.operators):
        return graph
    graph = _tidy(graph)
    # A region's cost does not see the transposes that it shares with others, so check the total.
    while True:
        candidates = (_tidy(_reorder(graph, *better)) for better in _better_orders(graph))
        cost = _total_cost(graph)
        cheaper = next((other for other in candidates if _total_cost(other) < cost), None)
        if cheaper is None:
            return rewrite(graph, _as_reshape)
        graph = cheaper


def _total_cost(graph: Graph) -> int:
    transposes = (operator for operator in graph.operators if operator.kind == "TRANSPOSE")
    return sum(_cost(operator.inputs[0], operator.attributes["perms"]) for operator in transposes)


def _tidy(graph: Graph) -> Graph:
    while (tidied := rewrite(rewrite(graph, _merge), _share)) is not graph:
        graph = tidied
    return graph


def _merge(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Make one transpose, or none, of two in a row."""
    if operator.kind != "TRANSPOSE":
        return None
    source, order = _source(graph, operator.inputs[0])
    order = _then(order, operator.attributes["perms"])
    if order == tuple(range(len(order))):
        return source
    return None if source is operator.inputs[0] else builder.transpose(source, order)


def _share(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Transpose a value in one way only once."""
    if operator.kind != "TRANSPOSE" or operator.output in graph.outputs:
        return None
    readers = graph.consumers[operator.inputs[0]]
    first = next(other for other in readers if other.attributes == operator.attributes)
    return None if first is operator else first.output


def _as_reshape(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind != "TRANSPOSE" or _cost(operator.inputs[0], operator.attributes["perms"]):
        return None
    return builder.reshape(operator.inputs[0], operator.output.shape)


def _then(first: Sequence[int], second: Sequence[int]) -> Permutation:
    return tuple(first[axis] for axis in second)


def _inverse(order: Sequence[int]) -> Permutation:
    return tuple(order.index(axis) for axis in range(len(order)))


def _source(graph: Graph, value: Value) -> tuple[Value, Permutation]:
    """The value that this one is a transposition of, which may be itself, and by what."""
    producer = graph.producers.get(value)
    if producer and producer.kind == "TRANSPOSE":
        return producer.inputs[0], tuple(producer.attributes["perms"])
    return value, tuple(range(len(value.shape)))


def _cost(value: Value, order: Sequence[int]) -> int:
    """The bits that a transpose moves. Axes of length 1 move for nothing."""
    long_axes = [axis for axis in order if value.shape[axis] > 1]
    is_free = value.data is not None or long_axes == sorted(long_axes)
    return 0 if is_free else value.count * value.dtype.bits


def _operands(graph: Graph, operator: Operator) -> tuple[Value, ...]:
    """The tensor inputs of an operator that can run in any order of axes. Empty for the rest."""
    if operator.kind in _WITH_AXIS:
        return operator.inputs
    if operator.kind in _WITH_SHAPES:
        return operator.inputs[:1]
    return () if narrows_sums(graph, operator) else pointwise_operands(operator)


def _better_orders(graph: Graph) -> Iterator[tuple[set[Operator], Permutation]]:
    for region in regions(graph, partial(_operands, graph)):
        entering, leaving = _border(graph, region)
        rank = len(next(iter(region)).output.shape)
        orders = {_inverse(order) for _, order in entering} | {order for _, order in leaving}
        costs = {
            candidate: _border_cost(entering, leaving, candidate)
            for candidate in (tuple(range(rank)), *sorted(orders))
        }
        best = min(costs, key=costs.__getitem__)
        if best != tuple(range(rank)):
            yield region, best


Border = set[tuple[Value, Permutation]]


def _border(graph: Graph, region: set[Operator]) -> tuple[Border, Border]:
    """What a region takes, as transpositions of their sources, and in which orders it gives."""
    made = {operator.output for operator in region}
    entering = {
        _source(graph, value)
        for operator in region
        for value in _operands(graph, operator)
        if value not in made
    }
    leaving = set()
    for value in made:
        identity = tuple(range(len(value.shape)))
        if value in graph.outputs:
            leaving.add((value, identity))
        for reader in graph.consumers.get(value, []):
            if reader not in region:
                leaving.add((value, tuple(reader.attributes.get("perms", identity))))
    return entering, leaving


def _border_cost(entering: Border, leaving: Border, order: Permutation) -> int:
    cost = sum(_cost(source, _then(before, order)) for source, before in entering)
    for value, after in leaving:
        stored = Value(value.dtype, _then(value.shape, order))
        cost += _cost(stored, _then(_inverse(order), after))
    return cost


def _reorder(graph: Graph, region: set[Operator], order: Permutation) -> Graph:
    """Put each operator between a transpose and its inverse. Inside the region, they cancel."""

    def rule(block: Graph, operator: Operator, builder: Builder) -> Value | None:
        if operator not in region:
            return None
        tensors = [builder.transpose(value, order) for value in _operands(block, operator)]
        others = [_reorder_rows(value, order) for value in operator.inputs[len(tensors) :]]
        attributes = dict(operator.attributes)
        if "axis" in attributes:
            attributes["axis"] = order.index(attributes["axis"])
        dtype, shape = operator.output.dtype, _then(operator.output.shape, order)
        result = builder.add(operator.kind, [*tensors, *others], dtype, shape, **attributes)
        return builder.transpose(result, _inverse(order))

    return rewrite(graph, rule)


def _reorder_rows(value: Value, order: Permutation) -> Value:
    if value.dtype is not DType.SHAPE or value.data is None:
        return value
    return constant(value.data.reshape(len(order), -1)[list(order)].ravel(), DType.SHAPE)
