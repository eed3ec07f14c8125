"""Fills what is left of an SRAM budget with the weights that save the most cycles there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from armsdk.lower.compile.loads import operation_sources, operator_loads
from armsdk.lower.compile.vela import CompiledGraph
from armsdk.program.resident import can_relocate, weight_reads
from armsdk.program.stream import Span


@dataclass(frozen=True)
class _Layers:
    """The operators of one delegate that read the same weights, as the steps of an LSTM do."""

    delegate: int
    spans: frozenset[Span]
    saving: int

    @property
    def size(self) -> int:
        return sum(size for _, size in self.spans)


def with_resident_weights(
    compiled: Sequence[CompiledGraph], room: int
) -> tuple[CompiledGraph, ...]:
    found = [layers for index, graph in enumerate(compiled) for layers in _layers(index, graph)]
    chosen: list[list[Span]] = [[] for _ in compiled]
    for layers in sorted(found, key=lambda each: -each.saving / each.size):
        new = layers.spans.difference(chosen[layers.delegate])
        if (size := sum(size for _, size in new)) <= room:
            room -= size
            chosen[layers.delegate] += sorted(new)
    return tuple(map(_with_resident, compiled, chosen))


def _with_resident(graph: CompiledGraph, spans: Iterable[Span]) -> CompiledGraph:
    resident = tuple(spans)
    return replace(graph, stream=replace(graph.stream, resident=resident)) if resident else graph


def _layers(index: int, graph: CompiledGraph) -> list[_Layers]:
    if not can_relocate(graph.stream):
        return []
    sources = operation_sources(graph)
    spans: dict[int, set[Span]] = defaultdict(set)
    buffered = {-1}  # Vela already hides the fetch of these behind other work.
    for offset, reads in weight_reads(graph.stream):
        spans[sources[offset]].update(reads)
        buffered.update([] if len(reads) > 1 else [sources[offset]])
    external = operator_loads(graph)
    internal = operator_loads(_with_resident(graph, set().union(*spans.values())))
    savings: Counter[frozenset[Span]] = Counter()
    for operator in sorted((spans.keys() & external.keys()) - buffered):
        savings[frozenset(spans[operator])] += external[operator].cycles - internal[operator].cycles
    return [_Layers(index, own, saving) for own, saving in savings.items() if saving > 0]
