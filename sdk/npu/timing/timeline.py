"""Plays operations through the NPU's pipeline, with the DMA beside it.

An operation's blocks pass three stages: the fetch of their input, the MAC array, and the output
stage. The slowest stage sets the pace, and the others add one block's time each.
"""

from collections import deque
from collections.abc import Sequence

from armsdk.npu.operations import TABLE_MEMORY, BlockOperation, Transfer, Wait
from armsdk.npu.pipeline import DMA_SLOTS, KERNEL_SLOTS
from armsdk.npu.timing.demand import Demand
from armsdk.npu.timing.hardware import Fitted, burst_bytes, port_counts, read_buffers
from armsdk.npu.timing.memories import Memories
from armsdk.npu.timing.ports import MemoryPorts
from armsdk.npu.timing.traffic import Flow, transferred
from armsdk.spec.npu import Npu
from armsdk.spec.pmu import beat_bytes

_WORD = 4  # Bytes of a command word, of which one is decoded in a cycle.
_REGIONS = 8
_BUFFERED = 2  # Jobs of input, or blocks of sums, that a stage can be ahead of the next.


class Timeline:
    """All times are cycles since the job was started."""

    def __init__(self, npu: Npu, memories: Memories, fitted: Fitted) -> None:
        self._fitted, self._beat = fitted, beat_bytes(npu)
        self._buffers = read_buffers(npu, fitted)
        sides = zip(memories.timings, port_counts(npu), burst_bytes(npu), strict=True)
        self.sides = [
            MemoryPorts(timing, count, burst // self._beat, fitted.buffer_fill)
            for timing, count, burst in sides
        ]
        self._ports = [self.sides[number in memories.external] for number in range(_REGIONS)]
        self._queue = self.sides[memories.has_external_commands]
        self.now = fitted.job_start + self._queue.read_latency  # Of the command decoder.
        self._offset = 0
        # When each of the latest computations and transfers is complete.
        self._kernels = deque([0.0] * KERNEL_SLOTS, KERNEL_SLOTS)
        self._transfers = deque([0.0] * DMA_SLOTS[npu.family], DMA_SLOTS[npu.family])
        # When each unit can take up the next operation.
        self._dma = self._fetch = self._decoders = self._array = self._output = 0.0
        self._last_blocks, self._last_block_time = 0, 0.0

    def reach(self, offset: int) -> None:
        """Decode the commands up to there. They are fetched far ahead, and only load their port."""
        size, self._offset = max(0, offset - self._offset), offset
        self.now += size / _WORD
        self._queue.serve(0, self._queue.occupation([Flow(0, size / self._beat)], 0))

    def wait(self, op: Wait) -> None:
        latest = self._transfers if op.on == "dma" else self._kernels
        if op.pending < len(latest):
            self.now = max(self.now, latest[-1 - op.pending])

    def finished(self) -> float:
        """When all so far is complete."""
        return max(self.now, self._kernels[-1], self._transfers[-1])

    def transfer(self, op: Transfer) -> None:
        self.now = max(self.now, self._transfers[0])
        start, flow = max(self.now, self._dma), transferred(op, self._beat)
        source = self._ports[op.source.region]
        busy, latency = source.reading(flow, self._buffers.dma), source.read_latency
        served = source.serve(start, source.occupation([flow], 0))
        if op.target.region != TABLE_MEMORY:
            target = self._ports[op.target.region]
            busy, latency = max(busy, target.writing(flow)), latency + target.write_latency
            served = max(served, target.serve(start, target.occupation([], flow.beats)))
        end = max(start + busy + source.read_latency, served) + latency - source.read_latency
        # The next transfer can ask for its data as soon as this one has asked for its last.
        self._dma = max(start + busy, served)
        self._transfers.append(max(end, self._transfers[-1]))

    def compute(self, chain: Sequence[tuple[BlockOperation, Demand]]) -> float:
        """Operations that hand their blocks on within the chip run as one. Gives their end."""
        (op, first), (_, last) = chain[0], chain[-1]
        fitted, buffers, ports = self._fitted, self._buffers, self._ports
        self.now = max(self.now, self._kernels[0])

        operands = [x for _, each in chain for x in (each.input, each.second) if x.beats]
        fetch = sum(
            ports[flow.region].reading(
                flow, buffers.input if first.macs and flow is first.input else buffers.operands
            )
            for flow in operands
        )
        latency = max((ports[flow.region].read_latency for flow in operands), default=0)
        weights = ports[first.weights.region].reading(
            first.weights, buffers.fast_weights if op.is_fast else buffers.weights
        )
        array = max(first.array + (first.blocks - 1) * fitted.pipeline * bool(first.macs), weights)
        finishing = sum(each.output for _, each in chain)
        store = ports[last.result.region].writing(last.result)
        output = max(
            finishing, store, ports[first.scales.region].reading(first.scales, buffers.scales)
        )

        begin = max(self.now, self._input_ready(op), self._fetch)
        fetched = begin + latency + fetch / first.jobs
        start = max(fetched, self._array)
        if first.weights.beats:
            asked = max(self.now, self._decoders)
            start = max(start, asked + ports[first.weights.region].read_latency)
        bus, served = self._use_ports(begin, [*operands, first.weights, first.scales], last.result)
        lost = fitted.imperfect_overlap * _contention(
            max(first.array, finishing), max(fetch, weights, store, bus)
        )

        parts = first.blocks if first.macs else first.jobs
        rest = fetch - fetch / first.jobs
        summed = max(start + array, fetched + rest + array / first.jobs)
        output_start = max(self._output, start + max(array, rest) / parts)
        self._output = max(summed + output / parts, output_start + output, served) + lost
        self._array = max(summed + lost, self._output - _BUFFERED * output / parts)
        self._fetch = self._array - _BUFFERED * array / first.jobs - latency
        if first.weights.beats:
            self._decoders = summed
        self._last_blocks = first.blocks
        self._last_block_time = (self._output - start) / first.blocks
        landing = ports[last.result.region].write_latency * bool(last.result.beats)
        self._kernels.append(max(self._output + fitted.pipeline + landing, self._kernels[-1]))
        return self._kernels[-1]

    def _input_ready(self, op: BlockOperation) -> float:
        """An operation may overlap the last blocks of the one before, by its block dependency."""
        if op.dependency >= self._last_blocks:
            return self._output - self._last_blocks * self._last_block_time
        return self._kernels[-1] - op.dependency * self._last_block_time

    def _use_ports(self, begin: float, reads: Sequence[Flow], result: Flow) -> tuple[float, float]:
        """The busier side's cycles, and when both have served the operation."""
        busiest = served = 0.0
        for side in self.sides:
            own = [flow for flow in reads if self._ports[flow.region] is side]
            if cycles := side.occupation(own, result.beats * (self._ports[result.region] is side)):
                busiest = max(busiest, cycles)
                # It takes turns with the DMA, so it has at least half of the port.
                served = max(served, min(side.serve(begin, cycles), begin + 2 * cycles))
        return busiest, served


def _contention(first: float, second: float) -> float:
    """Two units get in each other's way only as far as both are busy."""
    return min(first, second) ** 3 / max(first, second, 1) ** 2
