"""Shares a graph's operators out between command streams and the CPU."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from armsdk.lower.compile.vela import VelaError, VelaSettings, VelaTimeoutError
from armsdk.lower.tflite.segment import Segment
from armsdk.tflite.cpu import has_kernel, no_kernel_error
from armsdk.tflite.graph import VIEWS, Graph, Operator, Tensor

Stage = Segment | Operator  # An operator by itself runs on the CPU.

# How Vela's log names the result of an operator that it leaves to the CPU, and says why.
_REFUSAL = re.compile(r"ofm: '(\d+)'\s+Reason: (.+)")


@dataclass
class Partition:
    graph: Graph
    on_cpu: dict[Operator, str] = field(default_factory=dict)  # With the reason.
    cuts: set[Operator] = field(default_factory=set)  # Each starts a new stream.
    _segments: dict[tuple[Operator, ...], Segment] = field(default_factory=dict)

    def segment(self, operators: Sequence[Operator]) -> Segment:
        """Always the same object for the same operators, since it remembers its streams."""
        key = tuple(operators)
        if key not in self._segments:
            self._segments[key] = Segment(self.graph.part(key))
        return self._segments[key]

    def stages(self, settings: VelaSettings) -> list[Stage]:
        """In an order in which they can run. What Vela refuses is moved to the CPU first."""
        while True:
            stages = self._stages()
            segments = (stage for stage in stages if isinstance(stage, Segment))
            refusals = [self._give_way(segment, settings) for segment in segments]
            if not any(refusals):
                break
        if lacking := {op: why for op, why in self.on_cpu.items() if not has_kernel(op)}:
            raise no_kernel_error(lacking)
        return stages

    def _stages(self) -> list[Stage]:
        """Each operator goes into the first round that it can: even rounds are the NPU's."""
        rounds: dict[int, list[Operator]] = defaultdict(list)
        ready: dict[Tensor, int] = {}
        for operator in self.graph.operators:
            earliest = max((ready.get(tensor, 0) for tensor in operator.operands), default=0)
            # A view costs nothing on either side, so it stays with its operand.
            if operator.kind not in VIEWS or operator in self.on_cpu:
                earliest += earliest % 2 != (operator in self.on_cpu)
            rounds[earliest].append(operator)
            ready.update(dict.fromkeys(operator.outputs, earliest))

        stages: list[Stage] = []
        for number, operators in sorted(rounds.items()):
            starts = [i for i, operator in enumerate(operators) if not i or operator in self.cuts]
            for start, end in zip(starts, [*starts[1:], None], strict=True):
                run = operators[start:end]
                is_cpu = number % 2 or all(operator.kind in VIEWS for operator in run)
                stages += run if is_cpu else [self.segment(run)]
        return stages

    def _give_way(self, segment: Segment, settings: VelaSettings) -> bool:
        """If Vela refuses a segment, change the partition so that it does not come up again."""
        refusal = _refusal(segment, settings)
        if refusal is None:
            return False
        operators = segment.graph.operators
        writers = {str(tensor.index): op for op in operators for tensor in op.outputs}
        named = {
            writers[name]: why for name, why in _REFUSAL.findall(refusal.log) if name in writers
        }
        if not named:
            alone = {op: _refusal(self.segment([op]), settings) for op in operators}
            named = {op: error.reason for op, error in alone.items() if error}
        self.on_cpu |= {op: f"Vela: {why.strip().rstrip('.')}" for op, why in named.items()}
        if not named:
            self.cuts.add(operators[len(operators) // 2])
        return True


def _refusal(segment: Segment, settings: VelaSettings) -> VelaError | None:
    try:
        segment.compile(settings)
    except VelaTimeoutError:
        raise
    except VelaError as error:
        return error
    return None
