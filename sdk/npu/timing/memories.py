"""Which memory each part of a job is in, and how fast that is."""

from typing import NamedTuple, Self

from armsdk.boards.timing import MemoryTimings
from armsdk.program.stream import CONSTANTS_REGION, SCRATCH_REGION, STATE_REGION
from armsdk.spec.npu import MemoryMode

_EXTERNAL_REGIONS = {
    MemoryMode.SRAM_ONLY: frozenset[int](),
    MemoryMode.SHARED_SRAM: frozenset({CONSTANTS_REGION}),
    MemoryMode.DEDICATED_SRAM: frozenset({CONSTANTS_REGION, SCRATCH_REGION, STATE_REGION}),
}


class Memories(NamedTuple):
    timings: MemoryTimings
    external: frozenset[int]  # The regions that are not in SRAM.
    has_external_commands: bool

    @classmethod
    def of(cls, timings: MemoryTimings, mode: MemoryMode) -> Self:
        return cls(timings, _EXTERNAL_REGIONS[mode], mode is not MemoryMode.SRAM_ONLY)
