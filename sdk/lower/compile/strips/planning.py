"""Chooses the stretches to cut, and into how many strips."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armsdk.lower.compile.cases import arithmetic_in
from armsdk.lower.compile.locate import is_stored
from armsdk.lower.compile.speed_rewrites.averages import is_global_average
from armsdk.lower.compile.strips.cutting import Stretch
from armsdk.lower.compile.strips.spans import Spans, needed
from armsdk.spec.options import STRIP_COUNTS
from armsdk.tosa import Graph, Operator, Value

_LONGEST_STRETCH = 64  # In operators.
_MOST_REPETITION = 3  # Of a stretch's arithmetic, for the rows that strips share.
_WORK_PER_OPERATION = 20_000  # Starting one and fetching its weights, in products.
_SMALLEST_PEAK = 4096
_BRICK = 16  # The NPU stores channels in groups of so many.
_MERGED = ("RESCALE", "CLAMP", "TABLE")
_IN_PLACE = ("RESHAPE", "SLICE", "CLAMP", "TABLE")


@dataclass(frozen=True)
class _Option:
    first: int  # The position of its first operator in the graph.
    peak: float  # The bytes that are live at once, roughly.
    work: float  # What it adds.
    stretch: Stretch


def _in_order(graph: Graph, schedule: Sequence[Operator]) -> Graph:
    """Sort a graph as Vela runs it, with each rescale and activation straight after its layer."""
    positions = {operator: index for index, operator in enumerate(graph.operators)}
    done: dict[Operator, None] = {}
    for operator in (*schedule, *graph.operators):
        while (reader := graph.only_consumer(operator.output)) and reader.kind in _MERGED:
            if reader.output.dtype.bits > operator.output.dtype.bits:
                break  # This one belongs to the arithmetic that follows.
            operator = reader
        missing, pending = set(), [operator]
        while pending:
            if (earlier := pending.pop()) not in done and earlier not in missing:
                missing.add(earlier)
                pending += [graph.producers[v] for v in earlier.inputs if v in graph.producers]
        done.update(dict.fromkeys(sorted(missing, key=positions.__getitem__)))
    return replace(graph, operators=tuple(done))


class StripPlanner:
    def __init__(self, graph: Graph, usage: Mapping[Operator, int]) -> None:
        """`usage` has the bytes that are live at each operation, in the order that Vela runs."""
        self._graph = graph = _in_order(graph, list(usage))
        self._usage = [usage.get(operator, 0) for operator in graph.operators]
        self._positions = {operator: index for index, operator in enumerate(graph.operators)}
        self._last_use = {v: self._positions[ops[-1]] for v, ops in graph.consumers.items()}
        self._last_use.update(dict.fromkeys(graph.outputs, len(graph.operators)))
        self._options: dict[int, list[_Option]] = defaultdict(list)
        if max(self._usage, default=0) >= _SMALLEST_PEAK and not graph.branches:
            for last, held in enumerate(self._held()):
                for axis, count in self._cuts(graph.operators[last]):
                    self._options[last] += self._grow(last, held, axis, count)

    @property
    def least_peak(self) -> float:
        peaks = [0.0]
        for last, usage in enumerate(self._usage):
            cut = (max(peaks[option.first], option.peak) for option in self._options[last])
            peaks.append(min([max(peaks[last], usage), *cut]))
        return peaks[-1]

    def plan(self, peak: float) -> tuple[Stretch, ...]:
        """The stretches that stay within a peak for the least extra work."""
        plans: list[tuple[float, tuple[Stretch, ...]]] = [(0, ())]
        for last, usage in enumerate(self._usage):
            choices = [plans[last] if usage <= peak else (math.inf, ())]
            for option in self._options[last]:
                if option.peak <= peak:
                    work, stretches = plans[option.first]
                    choices.append((work + option.work, (*stretches, option.stretch)))
            plans.append(min(choices, key=lambda choice: choice[0]))
        return plans[-1][1]

    def _held(self) -> Iterator[set[Value]]:
        """After each operator, the values that a later one needs."""
        live = set(self._graph.inputs)
        for position, operator in enumerate(self._graph.operators):
            live = {v for v in (*live, *operator.outputs) if self._last_use.get(v, 0) > position}
            yield live

    def _cuts(self, operator: Operator) -> Iterator[tuple[int, int]]:
        """The axes and counts by which a stretch that ends here may be divided."""
        if not is_stored(self._graph, operator.output) or operator.kind in ("RESHAPE", "SLICE"):
            return
        shape = (operator.inputs[0] if is_global_average(operator) else operator.output).shape
        axes = [axis for axis, length in enumerate(shape[:-1]) if length > 1]
        # The outermost axis keeps a strip in one piece, and the longest gives the thinnest.
        for axis in sorted({*axes[:1], *sorted(axes, key=lambda axis: -shape[axis])[:1]}):
            if is_global_average(operator) and axis == 0:
                continue
            for count in {min(count, shape[axis]) for count in STRIP_COUNTS} - {1}:
                yield axis, count

    def _grow(self, last: int, held: set[Value], axis: int, count: int) -> Iterator[_Option]:
        """Take in the operators before the last, one by one."""
        graph, end = self._graph, self._graph.operators[last]
        averages = is_global_average(end)
        result = end.inputs[0] if averages else end.output
        spans: dict[Value, Spans | None] = {result: Spans.even(axis, result.shape[axis], count)}
        inside: dict[Operator, Spans | None] = {end: None} if averages else {}
        whole = {*held, result}
        live = np.zeros(last + 1)
        work = plain_work = passed = 0.0
        for position in range(last - averages, max(last - _LONGEST_STRETCH, -1), -1):
            operator = graph.operators[position]
            value = operator.output
            wanted = spans.get(value)
            readers = graph.consumers.get(value, [])
            is_private = value not in graph.outputs and all(op in inside for op in readers)
            parts = needed(operator, wanted) if wanted and (is_private or operator is end) else None
            if wanted is None or parts is None:
                if operator is end:
                    return
                passed = max(passed, self._usage[position])
                continue
            inside[operator] = wanted
            for index, source in enumerate(operator.inputs):
                part, earlier = parts.get(index), spans.get(source, parts.get(index))
                spans[source] = part and earlier and part.joined(earlier)
                whole.update([source] if source.data is None else [])

            shares = (wanted.stops - wanted.starts) / value.shape[wanted.axis]
            if operator is not end:
                whole.remove(value)
                born = position + self._is_in_place(operator)
                live[born : self._last_use[value] + 1] += self._bytes(value) * shares.max()
            if operator.kind == "MATMUL":  # An Ethos-U55 stores its products before it sums them.
                live[position] += 4 * operator.inputs[0].count * shares.max()
            plain_work += arithmetic_in(operator)
            work += arithmetic_in(operator) * shares.sum()
            if work > _MOST_REPETITION * plain_work:
                return
            if not self._is_in_place(operator) or operator.kind == "RESCALE":
                peak = max(passed, live.max() + sum(self._bytes(v) for v in whole))
                starts = _WORK_PER_OPERATION * len(inside) * (count - 1)
                pieces = {op.output: part for op, part in inside.items() if part}
                stretch = Stretch(tuple(inside)[::-1], pieces, count)
                if self._starts_cleanly(stretch, whole):
                    yield _Option(position, peak, work - plain_work + starts, stretch)

    def _starts_cleanly(self, stretch: Stretch, whole: set[Value]) -> bool:
        """Not between an operator and a rescale that Vela merges with it."""
        read = (value for operator in stretch.operators for value in operator.inputs)
        computed = (value for value in read if value in whole and value in self._graph.producers)
        return all(is_stored(self._graph, value) for value in computed)

    def _is_in_place(self, operator: Operator) -> bool:
        """Whether its result takes the place of its input."""
        if operator.kind != "RESCALE":
            return operator.kind in _IN_PLACE
        ends = (v for v in (operator.inputs[0], operator.output) if v in self._graph.producers)
        return not all(is_stored(self._graph, value) for value in ends)

    def _bytes(self, value: Value) -> float:
        """A wide value that is never stored stands for the narrow one beside it."""
        graph, bits = self._graph, value.dtype.bits
        if value in graph.producers and not is_stored(graph, value):
            neighbours = (graph.producers[value].inputs[0], graph.consumers[value][0].output)
            bits = min(neighbour.dtype.bits for neighbour in neighbours)
        depth = value.shape[-1] if value.shape else 1
        granule = _BRICK if value in graph.producers and value not in graph.outputs else 1
        return value.count // depth * (depth + -depth % granule) * bits / 8
