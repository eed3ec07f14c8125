"""Fills what is left of an SRAM budget with the weights that save the most cycles there."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armsdk.lower.compile.vela import CompiledGraph
from armsdk.program.resident import can_relocate, weight_reads
from armsdk.program.stream import Span


@dataclass(frozen=True)
class _Layers:
    """The operators of one delegate that read the same weights, as the steps of an LSTM do."""

    delegate: int
    spans: frozenset[Span]
    savings: dict[int, int]  # By operator.

    @property
    def size(self) -> int:
        return sum(size for _, size in self.spans)


def with_resident_weights(
    external: Sequence[CompiledGraph], internal: Sequence[CompiledGraph], room: int
) -> tuple[CompiledGraph, ...]:
    """Move layers of the first streams to SRAM. The second are the same with all weights there.

    A layer that moves takes the estimate that Vela gave it in the second.
    """
    found = [
        layers
        for index, pair in enumerate(zip(external, internal, strict=True))
        for layers in _layers(index, *pair)
    ]
    graphs = list(external)
    for layers in sorted(found, key=lambda each: -sum(each.savings.values()) / each.size):
        graph = graphs[layers.delegate]
        new = layers.spans.difference(graph.stream.resident)
        if (size := sum(size for _, size in new)) <= room:
            room -= size
            cycles = {op: n - layers.savings.get(op, 0) for op, n in graph.operator_cycles.items()}
            loads = internal[layers.delegate].operator_loads
            moved = {op: loads[op] for op in layers.savings if op in loads}
            graphs[layers.delegate] = replace(
                graph,
                stream=replace(graph.stream, resident=(*graph.stream.resident, *sorted(new))),
                cycles_estimate=graph.cycles_estimate - sum(layers.savings.values()),
                operator_cycles=cycles,
                operator_loads={**graph.operator_loads, **moved},
            )
    return tuple(graphs)


def _layers(index: int, external: CompiledGraph, internal: CompiledGraph) -> list[_Layers]:
    if not can_relocate(external.stream):
        return []
    spans: dict[int, set[Span]] = defaultdict(set)
    buffered = {-1}  # Vela already hides the fetch of these behind other work.
    for offset, reads in weight_reads(external.stream):
        operator = external.operators_by_offset.get(offset, -1)
        spans[operator].update(reads)
        buffered.update([] if len(reads) > 1 else [operator])
    savings: dict[frozenset[Span], dict[int, int]] = defaultdict(dict)
    for operator in sorted((spans.keys() & internal.operator_cycles.keys()) - buffered):
        saving = external.operator_cycles[operator] - internal.operator_cycles[operator]
        if saving > 0:
            savings[frozenset(spans[operator])][operator] = saving
    return [_Layers(index, *item) for item in savings.items()]
