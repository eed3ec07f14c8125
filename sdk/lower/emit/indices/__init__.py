"""Keeps each gather and scatter on the NPU inside its tensor.

An index needs nothing if its range is known to fit. Otherwise the CPU works it out before the
job, in a guard. Where the CPU cannot, the graph itself clamps the index.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch.fx import GraphModule

from armsdk.lower.emit.indices.arithmetic import KNOWN, express, unknown
from armsdk.lower.emit.indices.axes import Indexing, axis_indices, indexings
from armsdk.lower.emit.indices.terms import Expression, constant, elementwise, is_rearrangement
from armsdk.program.guards import Guard, Limit, Term
from armsdk.tosa import (
    Builder,
    DType,
    Graph,
    Operator,
    Value,
    cut,
    read_graph,
    rewrite,
    write_graph,
)

_INDEXED = ("GATHER", "SCATTER")


def guarded(data: bytes, source: GraphModule) -> tuple[bytes, Guard | None]:
    """A TOSA graph that is safe behind the guard. It was made from the ATen graph `source`."""
    graph = read_graph(data)
    if not any(op.kind in _INDEXED for block in _blocks(graph) for op in block.operators):
        return data, None
    safe, guard = guard_graph(graph, indexings(source))
    return data if safe is graph else write_graph(safe), guard


def guard_graph(graph: Graph, known: Sequence[Indexing] = ()) -> tuple[Graph, Guard]:
    main, *inner = (_Analysis(block, known, block is graph) for block in _blocks(graph))
    unbounded = [operator for part in (main, *inner) for operator in part.unbounded]

    def clamp(_: Graph, operator: Operator, builder: Builder) -> Value | None:
        if operator not in unbounded:
            return None
        table, index, *rest = operator.inputs
        index = builder.binary("MINIMUM", builder.binary("MAXIMUM", index, 0), table.shape[1] - 1)
        return builder.add(operator.kind, [table, index, *rest], shape=operator.output.shape)

    indices = [op.inputs[1] for op in graph.operators if op.kind in _INDEXED]
    read = {*indices, *cut(graph, indices).consumers, *(graph.inputs if inner else ())}
    terms, limits = main.terms_and_limits()
    return rewrite(graph, clamp), Guard(
        terms,
        limits,
        sources=tuple(i for i, x in enumerate(graph.inputs) if x in read and x.dtype.bits == 32),
        clamped=tuple(map(_place, unbounded)),
    )


class _Analysis:
    """Goes through the operators that lead to an index, in their order."""

    def __init__(self, graph: Graph, known: Sequence[Indexing], sees_inputs: bool) -> None:
        self.unbounded: list[Operator] = []
        self._limits: dict[Expression, tuple[int, int, str]] = {}
        self._values = {
            value: replace(unknown(value), kind="input", numbers=(place, value.dtype.bits // 8))
            for place, value in enumerate(graph.inputs)
            if sees_inputs and value.dtype in (DType.BOOL, DType.INT8, DType.INT16, DType.INT32)
        }
        needed = _needed(graph)
        for operator in graph.operators:
            if operator.kind in _INDEXED:
                self._limit_index(operator, axis_indices(graph, operator, known))
            if operator.output in needed:
                self._values[operator.output] = self._result(operator)

    def terms_and_limits(self) -> tuple[tuple[Term, ...], tuple[Limit, ...]]:
        places: dict[Expression, int] = {}
        terms: list[Term] = []
        pending = sorted(self._limits, key=lambda x: -x.steps)
        while pending:
            x = pending[-1]
            if missing := [operand for operand in x.operands if operand not in places]:
                pending += missing
                continue
            if pending.pop() not in places and x.kind:
                places[x] = len(terms)
                terms.append(Term(x.kind, x.count, tuple(places[o] for o in x.operands), x.numbers))
        limits = (Limit(places[x], *limit) for x, limit in self._limits.items())
        return tuple(terms), tuple(sorted(limits, key=lambda limit: limit.term))

    def _of(self, value: Value) -> Expression:
        if value not in self._values:
            self._values[value] = unknown(value) if value.data is None else constant(value.data)
        return self._values[value]

    def _result(self, operator: Operator) -> Expression:
        result, dtype = unknown(operator.output), operator.output.dtype
        if operator.kind == "ARGMAX":
            length = operator.inputs[0].shape[operator.attributes["axis"]]
            return replace(result, low=0, high=length - 1)
        if operator.kind not in KNOWN or not operator.output.count:
            return result
        operands = list(map(self._of, operator.inputs))
        if operator in self.unbounded:
            return replace(result, low=operands[0].low, high=operands[0].high)
        if operator.kind == "INTDIV" and operands[1].low <= 0 <= operands[1].high:
            subject = f"The number of zeros among the divisors at {_place(operator)}"
            if not self._limit(elementwise("equal", operands[1], 0), 0, 0, subject):
                return result
        exact = express(operator, operands)
        subject = f"An integer from which an index is computed, at {_place(operator)},"
        return exact if self._limit(exact, dtype.minimum, dtype.maximum, subject) else result

    def _limit_index(self, operator: Operator, axes: Sequence[tuple[Value, int]]) -> None:
        subject = f"An index of {_place(operator)}"
        merged = operator.inputs[1], operator.inputs[0].shape[1]
        held = [self._limit(self._of(x), 0, length - 1, subject) for x, length in (*axes, merged)]
        if not all(held):
            self.unbounded.append(operator)

    def _limit(self, x: Expression, low: int, high: int, subject: str) -> bool:
        """Whether `x` is then sure to lie within the limits."""
        if x.lies_within(low, high):
            return True
        if x.kind is None:
            return False
        if is_rearrangement(x):
            self._limit(x.operands[0], low, high, subject)
        else:
            old_low, old_high, _ = self._limits.get(x, (low, high, subject))
            self._limits[x] = max(low, old_low), min(high, old_high), subject
        x.low, x.high = max(x.low, low), min(x.high, high)
        return True


def _needed(graph: Graph) -> set[Value]:
    needed: set[Value] = set()
    for operator in reversed(graph.operators):
        if operator.kind in KNOWN and operator.output in needed:
            needed.update(operator.inputs)
        if operator.kind in _INDEXED:
            needed.add(operator.inputs[1])
    return needed


def _blocks(graph: Graph) -> Iterator[Graph]:
    yield graph
    for branch in graph.branches:
        yield from _blocks(branch)


def _place(operator: Operator) -> str:
    layer = f" in layer {operator.module!r}" if operator.module else ""
    return f"the NPU's {operator.kind.lower()}{layer}"
