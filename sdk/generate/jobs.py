"""What the generated C needs to know about one delegate: registers, copies and cache ranges."""

from dataclasses import dataclass
from typing import NamedTuple

from armsdk.memory.lifetimes import CACHE_LINE
from armsdk.memory.packing import round_up
from armsdk.memory.plan import Location, MemoryPlan
from armsdk.program.payload import Payload, read_payload
from armsdk.program.plan import DelegateCall
from armsdk.program.resident import relocated
from armsdk.program.stream import CONSTANTS_REGION, STATE_REGION, StreamTensor
from armsdk.spec.npu import MemoryMode

# For the commands, and for regions 0 to 3. Selectors 2 and 3 use the external port.
_SELECTORS = {
    MemoryMode.SHARED_SRAM: (2, 3, 0, 1, 1),
    MemoryMode.SRAM_ONLY: (1, 1, 0, 0, 1),
    MemoryMode.DEDICATED_SRAM: (3, 3, 3, 0, 1),
}
_EXTERNAL_PORT = 2


class Extent(NamedTuple):
    start: Location
    size: int


class Copy(NamedTuple):
    target: Location
    source: Location
    size: int


@dataclass(frozen=True)
class Job:
    index: int
    payload: Payload
    payload_at: Location
    regions: list[Extent | None]  # By base pointer.
    qconfig: int
    regioncfg: int
    copies_in: list[Copy]
    copies_out: list[Copy]
    results: list[Extent]  # The cache lines that hold outputs.

    @property
    def selectors(self) -> dict[str, int]:
        """Those that matter to this job, by the names of the macros of Arm's driver."""
        used = (region for region, span in enumerate(self.regions) if span and span.size)
        regions = {f"NPU_REGIONCFG_{n}": self.regioncfg >> 2 * n & 3 for n in used}
        return {"NPU_QCONFIG": self.qconfig} | regions


def describe_job(call: DelegateCall, mode: MemoryMode, plan: MemoryPlan) -> Job:
    stream, memory = call.stream, plan.jobs[call.index]

    def place(slot: StreamTensor) -> Location:
        return memory.regions[slot.region].plus(slot.offset)

    def selector(usual: int, location: Location | None) -> int:
        """A board may have its memories on other ports than the mode's usual ones."""
        if location is None:
            return usual
        external = getattr(plan.board, location.area.role).npu_port == "external"
        return usual | _EXTERNAL_PORT if external else usual & ~_EXTERNAL_PORT

    payload, resident = relocated(stream)
    sizes = (
        len(stream.constants),
        round_up(stream.scratch_size, CACHE_LINE),
        round_up(stream.fast_scratch_size, CACHE_LINE),
        len(resident) or stream.state_size,
    )
    for_commands, *for_regions = _SELECTORS[mode]
    inputs = zip(call.inputs, stream.inputs, strict=True)
    outputs = zip(call.outputs, stream.outputs, strict=True)
    return Job(
        index=call.index,
        payload=read_payload(payload),
        payload_at=memory.payload,
        regions=[
            Extent(memory.regions[region], size) if region in memory.regions else None
            for region, size in enumerate(sizes)
        ],
        qconfig=selector(for_commands, memory.payload),
        regioncfg=sum(
            selector(usual, memory.regions.get(region)) << 2 * region
            for region, usual in enumerate(for_regions if sizes[-1] else for_regions[:-1])
        ),
        copies_in=_needed([Copy(place(s), plan.buffers[t.buffer], s.size) for t, s in inputs]),
        copies_out=_needed([Copy(plan.buffers[t.buffer], place(s), s.size) for t, s in outputs]),
        results=[
            _whole_lines(place(slot), slot.size)
            for slot in stream.outputs
            if slot.size and slot.region not in (CONSTANTS_REGION, STATE_REGION)
        ],
    )


def _needed(copies: list[Copy]) -> list[Copy]:
    return [copy for copy in copies if copy.size and copy.target != copy.source]


def _whole_lines(start: Location, size: int) -> Extent:
    lead = start.offset % CACHE_LINE
    return Extent(start.plus(-lead), round_up(lead + size, CACHE_LINE))
