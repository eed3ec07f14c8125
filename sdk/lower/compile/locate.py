"""Narrows a fault down to the fewest operators that still show it."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from armsdk.lower.compile.cases import Case, evaluate
from armsdk.lower.compile.tosa import DType, Operator, Value, cut
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import VelaSettings
from armsdk.lower.compile.verify import Fault, examine


@dataclass(frozen=True)
class Site:
    """A part of a graph that fails by itself. It shares its values with the whole."""

    variant: Variant
    cases: Sequence[Case]

    @property
    def culprit(self) -> Operator:
        """The first operator whose result is wrong. A RESCALE counts as part of the one before."""
        operators = self.variant.graph.operators
        return next((op for op in operators[::-1] if op.kind != "RESCALE"), operators[-1])


def locate(variant: Variant, settings: VelaSettings, fault: Fault) -> Site | None:
    """Bisect for the first operator that fails, then for the last one that it needs to fail.

    Gives None if the stream is true to this graph, which means that the graph is what is wrong.
    """
    graph = variant.graph
    operators = graph.operators
    storable = _storable((*graph.inputs, *graph.producers))
    arrays = {}
    if fault.case:
        arrays = dict(zip(storable, evaluate(graph, storable, fault.case.inputs), strict=True))

    def part(start: int, stop: int, outputs: Sequence[Value]) -> Site:
        earlier = [value for operator in operators[:start] for value in operator.outputs]
        piece = cut(graph, outputs, _storable((*graph.inputs, *earlier)))
        inputs = [value for value in piece.inputs if value in piece.consumers]
        cases = [Case([arrays[v] for v in inputs], [arrays[v] for v in outputs])] if arrays else []
        piece = replace(piece, inputs=tuple(inputs))
        return Site(replace(variant, graph=piece), cases)

    def live(start: int, stop: int) -> list[Value]:
        """What these operators compute for the rest of the graph."""
        needed = {*graph.outputs, *(v for later in operators[stop:] for v in later.inputs)}
        made = (value for operator in operators[start:stop] for value in operator.outputs)
        return _storable(value for value in made if value in needed)

    def fails(start: int, stop: int, outputs: Sequence[Value] | None = None) -> bool:
        outputs = live(start, stop) if outputs is None else outputs
        if not outputs:
            return False
        site = part(start, stop, outputs)
        found = examine(site.variant, settings, site.cases)
        return found is not None and found.symptom is fault.symptom

    stop = bisect_left(range(len(operators) + 1), True, key=lambda stop: fails(0, stop))
    if stop > len(operators):
        return None
    outputs = _storable(operators[stop - 1].outputs)
    if not fails(0, stop, outputs):
        outputs = live(0, stop)

    def after(start: int) -> list[Value]:
        return [v for operator in operators[start:stop] for v in operator.outputs if v in outputs]

    start = bisect_left(range(stop), True, 1, key=lambda i: not fails(i, stop, after(i))) - 1
    return part(start, stop, after(start))


def _storable(values: Iterable[Value]) -> list[Value]:
    """The values that can be an input or an output of a stream."""
    return [value for value in values if value.dtype not in (DType.INT48, DType.SHAPE)]
