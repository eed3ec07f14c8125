"""Narrows a fault down to the fewest operators that still show it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armsdk.lower.compile.cases import Case, evaluate
from armsdk.lower.compile.variant import Variant
from armsdk.lower.compile.vela import VelaSettings
from armsdk.lower.compile.verify import Fault, examine
from armsdk.program.plan import Array
from armsdk.tosa import DType, Graph, Operator, Value, cut, without_unused_inputs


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
    parts = _Parts(variant, settings, fault)
    count = len(variant.graph.operators)
    stop = bisect_left(range(count + 1), True, key=lambda i: parts.fail(0, parts.live_at(i)))
    if stop > count:
        return None

    outputs = parts.live_at(stop)
    for value in outputs[:-1]:
        fewer = [other for other in outputs if other is not value]
        if parts.fail(0, fewer):
            outputs = fewer
    start = bisect_left(range(stop), True, 1, key=lambda i: not parts.fail(i, outputs)) - 1
    return parts.site(start, outputs)


class _Parts:
    """Cuts a graph only at values that Vela would store, so that each part is fused as before."""

    def __init__(self, variant: Variant, settings: VelaSettings, fault: Fault) -> None:
        self._variant = variant
        self._settings = settings
        self._symptom = fault.symptom
        graph = self._graph = variant.graph
        self._positions = {
            value: position
            for position, operator in enumerate(graph.operators)
            for value in operator.outputs
            if is_stored(graph, value)
        }
        self._arrays: dict[Value, Array] = {}
        if fault.case:
            values = [*graph.inputs, *self._positions]
            self._arrays.update(
                zip(values, evaluate(graph, values, fault.case.inputs), strict=True)
            )

    def live_at(self, stop: int) -> list[Value]:
        """What the operators before `stop` compute for the rest of the graph."""
        earlier = self._before(stop)
        rest = without_unused_inputs(cut(self._graph, self._graph.outputs, earlier))
        return list(rest.inputs)

    def site(self, start: int, outputs: Sequence[Value]) -> Site:
        """The operators from `start` on that compute these values."""
        outputs = [value for value in outputs if self._positions[value] >= start]
        given = (*self._graph.inputs, *self._before(start))
        part = without_unused_inputs(cut(self._graph, outputs, given))
        cases = []
        if self._arrays:
            inputs, expected = ([self._arrays[v] for v in side] for side in (part.inputs, outputs))
            cases.append(Case(inputs, expected))
        return Site(replace(self._variant, graph=part), cases)

    def fail(self, start: int, outputs: Sequence[Value]) -> bool:
        site = self.site(start, outputs)
        if not site.variant.graph.outputs:
            return False
        fault = examine(site.variant, self._settings, site.cases)
        return fault is not None and fault.symptom is self._symptom

    def _before(self, stop: int) -> list[Value]:
        return [value for value, position in self._positions.items() if position < stop]


def is_stored(graph: Graph, value: Value) -> bool:
    """False for the wide values between an operator and the rescales on either side of it."""
    if value in graph.outputs or value.dtype.bits < 32:
        return True
    producer = graph.producers[value]
    is_widened = producer.kind == "RESCALE" and producer.inputs[0].dtype.bits < 32
    is_narrowed = all(reader.kind == "RESCALE" for reader in graph.consumers.get(value, []))
    return value.dtype is DType.INT32 and not is_widened and not is_narrowed
