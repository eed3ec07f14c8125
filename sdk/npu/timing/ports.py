"""The NPU's ports to one memory: their latency, their bandwidth, and their open requests."""

from collections.abc import Sequence

from armsdk.boards.timing import Timing
from armsdk.npu.timing.traffic import Flow

_MOST_READS, _MOST_WRITES = 64, 32  # The NPU's own limits on open requests, for each port.


class MemoryPorts:
    def __init__(self, timing: Timing, count: int, burst_beats: int, fill: float) -> None:
        self.read_latency, self.write_latency = timing.read_latency, timing.write_latency
        self._count, self._burst, self._fill = count, burst_beats, fill
        self._reads = count * (timing.max_reads or _MOST_READS)
        self._writes = count * (timing.max_writes or _MOST_WRITES) * fill
        # The cap is on reads and writes together. A burst that has begun may run over it.
        period = timing.pulse_on + timing.pulse_off
        is_capped = timing.bandwidth_cap and period
        self._rate = count * ((timing.bandwidth_cap + burst_beats / 2) / period if is_capped else 2)
        self._free = 0.0

    def reading(self, flow: Flow, buffer: float) -> float:
        """Cycles from a reader's first beat to its last, if it holds `buffer` beats."""
        rounds = max(flow.beats / (buffer * self._fill), self._bursts(flow) / self._reads)
        waiting = rounds * (self.read_latency + self._burst) - self.read_latency
        return max(flow.beats / self._count, waiting)

    def writing(self, flow: Flow) -> float:
        rounds = self._bursts(flow) / self._writes
        return max(flow.beats / self._count, (rounds - 1) * self.write_latency)

    def occupation(self, reads: Sequence[Flow], written: float) -> float:
        """Cycles for which these reads, and so many beats of writes, keep all others out."""
        beats = bursts = 0.0
        for flow in reads:
            beats += flow.beats
            bursts += self._bursts(flow)
        waiting = (bursts * self.read_latency + beats) / self._reads
        return max((beats + written) / self._rate, beats / self._count, waiting)

    def serve(self, start: float, cycles: float) -> float:
        """Queue so much work, which cannot begin before `start`. Gives its end."""
        self._free = max(self._free, start) + cycles
        return self._free

    def _bursts(self, flow: Flow) -> float:
        return max(flow.runs, flow.beats / self._burst)
