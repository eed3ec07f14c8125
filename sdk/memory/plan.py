"""Gives every buffer, stream and weight of a program its place in a board's memories."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.memory.fusion import fuse_conversions
from armsdk.memory.lifetimes import CACHE_LINE, TENSOR_ALIGNMENT, Lifetimes, buffer_uses
from armsdk.memory.packing import Block, extent, pack, round_up
from armsdk.program.packed import OFFSET_BITS, Header
from armsdk.program.payload import read_payload
from armsdk.program.plan import Buffer, DelegateCall, Program, Storage
from armsdk.program.resident import RESIDENT_REGION, relocated
from armsdk.program.stream import (
    CONSTANTS_REGION,
    FAST_SCRATCH_REGION,
    SCRATCH_REGION,
    STATE_REGION,
)
from armsdk.spec.npu import MemoryMode
from armsdk.support.sizes import format_size

STACK_BYTES = 8 << 10
# Allowances for the test firmware. Only linking tells the true sizes, and it checks them too.
_VARIABLE_BYTES = 1 << 10
_CODE_BYTES = 6 << 10


class NoRoomError(InputError):
    """`flash_room` is what weights and streams may take, if smaller ones are all that it needs."""

    def __init__(self, message: str, flash_bytes: int, flash_room: int | None) -> None:
        super().__init__(message)
        self.flash_bytes, self.flash_room = flash_bytes, flash_room


class Area(StrEnum):
    """A contiguous part of a model's memory. The values name it in the generated C."""

    SRAM_ARENA = "sram_arena"
    EXTERNAL_ARENA = "external_arena"
    SRAM_STATE = "sram_state"
    EXTERNAL_STATE = "external_state"
    SRAM_WEIGHTS = "sram_weights"
    EXTERNAL_WEIGHTS = "external_weights"

    @property
    def role(self) -> str:
        """The entry of a board's placement table that names its memory."""
        return self.partition("_")[0]

    @property
    def kind(self) -> str:
        return self.partition("_")[2]


class Location(NamedTuple):
    area: Area
    offset: int

    def plus(self, offset: int) -> "Location":
        return Location(self.area, self.offset + offset)


@dataclass(frozen=True)
class JobMemory:
    """Where one delegate's payload is, and what its base pointers point at, by region."""

    payload: Location
    regions: dict[int, Location]


@dataclass(frozen=True)
class MemoryUse:
    """What goes into one of the board's memories, in bytes by purpose."""

    memory: str
    available: int
    parts: dict[str, int]

    @property
    def needed(self) -> int:
        return sum(self.parts.values())


@dataclass(frozen=True)
class MemoryPlan:
    program: Program  # As it runs: with its conversions fused.
    board: Board
    sizes: dict[Area, int]  # Each a whole number of cache lines.
    buffers: dict[Buffer, Location]
    first_values: dict[Buffer, Location]  # Of state, where it does not start as zeros.
    jobs: dict[int, JobMemory]  # By DelegateCall.index.
    constants: dict[Location, bytes]  # What the weight areas hold.

    @property
    def ram_bytes(self) -> int:
        """Every writable byte that the model needs."""
        return sum(size for area, size in self.sizes.items() if area.kind != "weights")

    @property
    def flash_bytes(self) -> int:
        """Weights, command streams and constants."""
        return sum(size for area, size in self.sizes.items() if area.kind == "weights")

    @property
    def sram_bytes(self) -> int:
        """All that is placed in the memory behind the NPU's SRAM port, weights too."""
        return next(use.needed for use in self.usage if use.memory == self.board.placement.sram)

    @property
    def usage(self) -> tuple[MemoryUse, ...]:
        placement = self.board.placement
        parts: dict[str, dict[str, int]] = {name: defaultdict(int) for name in self.board.memory}
        for area, size in self.sizes.items():
            parts[getattr(placement, area.role)][area.kind] += size
        if placement.external != placement.sram:
            # Boards load no SRAM, so start-up copies these weights from external memory.
            parts[placement.external]["weights"] += self.sizes[Area.SRAM_WEIGHTS]
        parts[placement.code]["code"] = _CODE_BYTES
        parts[placement.data]["stack and variables"] = STACK_BYTES + _VARIABLE_BYTES
        return tuple(
            MemoryUse(name, memory.size, {what: size for what, size in parts[name].items() if size})
            for name, memory in self.board.memory.items()
        )

    @property
    def excess_bytes(self) -> int:
        return sum(max(0, use.needed - use.available) for use in self.usage)

    @property
    def fits(self) -> bool:
        return not self.excess_bytes

    def image(self, area: Area) -> bytes:
        """What a weight area holds."""
        image = bytearray(self.sizes[area])
        for location, data in self.constants.items():
            if location.area is area:
                image[location.offset : location.offset + len(data)] = data
        return bytes(image)

    def check_fit(self) -> None:
        for use in self.usage:
            if use.needed > use.available:
                parts = ", ".join(f"{what} {format_size(size)}" for what, size in use.parts.items())
                raise NoRoomError(
                    f"The model does not fit {use.memory} on {self.board.name}: it needs "
                    f"{use.needed:,} bytes ({parts}), and there are {use.available:,}. "
                    "Lower it with --optimize size, --io quantized or another --memory-mode, "
                    "or use a board with more memory.",
                    self.flash_bytes,
                    self.flash_bytes - (use.needed - use.available)
                    if use.needed - use.available < use.parts.get("weights", 0)
                    else None,
                )


def plan_memory(program: Program, board: Board) -> MemoryPlan:
    """Plan for any program, whether it fits or not. What the NPU never sees may leave SRAM."""
    if program.packed:
        return _as_packed(program, Header.of(program.packed), board)
    program = fuse_conversions(program)
    for call in program.delegates:
        _check_input_slots(call)
    dedicated = program.memory_mode is MemoryMode.DEDICATED_SRAM
    plan = _Planner(program, board, cpu_in_sram=not dedicated).plan()
    if not plan.fits and not dedicated and board.external.writable:
        return _Planner(program, board, cpu_in_sram=False).plan()
    return plan


def _as_packed(program: Program, header: Header, board: Board) -> MemoryPlan:
    """The file has its plan. All of it stays in external memory."""
    sizes = {Area(area): size for area, size in header.area_sizes.items()}
    areas = [Area.EXTERNAL_WEIGHTS, *sizes]
    buffers = {
        buffer: Location(areas[buffer.index >> OFFSET_BITS], buffer.index % (1 << OFFSET_BITS))
        for buffer in (port.tensor.buffer for port in program.inputs)
        if buffer.index >> OFFSET_BITS < len(areas)
    }
    sizes[Area.EXTERNAL_WEIGHTS] = header.size - header.sram_weights_size
    return MemoryPlan(program, board, sizes, buffers, {}, {}, {})


def _check_input_slots(call: DelegateCall) -> None:
    slots = sorted(
        {
            (slot.region, slot.offset, slot.size, tensor.buffer.index)
            for tensor, slot in zip(call.inputs, call.stream.inputs, strict=True)
            if slot.size
        }
    )
    for (region, start, size, _), (next_region, next_start, *_) in pairwise(slots):
        if region == next_region and next_start < start + size:
            raise InputError(
                f"The model is inconsistent: two inputs of delegate {call.index} overlap at byte "
                f"{next_start} of its scratch. Lower the model again."
            )


class _Planner:
    def __init__(self, program: Program, board: Board, *, cpu_in_sram: bool) -> None:
        self._program = program
        self._board = board
        mode = program.memory_mode
        dedicated = mode is MemoryMode.DEDICATED_SRAM
        self._npu_arena = Area.EXTERNAL_ARENA if dedicated else Area.SRAM_ARENA
        self._cpu_arena = Area.SRAM_ARENA if cpu_in_sram else Area.EXTERNAL_ARENA
        self._state = Area.SRAM_STATE if cpu_in_sram else Area.EXTERNAL_STATE
        self._npu_weights = (
            Area.SRAM_WEIGHTS if mode is MemoryMode.SRAM_ONLY else Area.EXTERNAL_WEIGHTS
        )
        self._sizes = dict.fromkeys(Area, 0)
        self._stored: dict[tuple[Area, bytes], Location] = {}

    def plan(self) -> MemoryPlan:
        buffers: dict[Buffer, Location] = {}
        scratches: dict[int, Location] = {}
        for method in self._program.each_method.values():  # They take turns in the arenas.
            own_buffers, own_scratches = self._place_temporaries(method)
            buffers |= own_buffers
            scratches |= own_scratches
        jobs = {
            call.index: self._place_job(call, scratches[call.index])
            for call in self._program.delegates
        }
        first_values = {}
        in_place = {  # The NPU alone works on these, so they share no cache line with others.
            tensor.buffer: Location(self._state, slot.offset)
            for call in self._program.delegates
            for tensor, slot in zip(call.inputs, call.stream.inputs, strict=True)
            if slot.region == STATE_REGION
        }
        ends = (at.offset + buffer.size for buffer, at in in_place.items())
        self._sizes[self._state] = round_up(max(ends, default=0), CACHE_LINE)
        for buffer in dict.fromkeys(buffer for _, buffer in buffer_uses(self._program)):
            if buffer.storage is Storage.CONSTANT:
                buffers[buffer] = self._store(Area.EXTERNAL_WEIGHTS, buffer.data or b"")
            elif buffer.storage is Storage.STATE:
                buffers[buffer] = in_place.get(buffer) or self._append(self._state, buffer.size)
                if buffer.data and buffer.data.strip(b"\0"):
                    first_values[buffer] = self._store(Area.EXTERNAL_WEIGHTS, buffer.data)
        sizes = {area: round_up(size, CACHE_LINE) for area, size in self._sizes.items()}
        constants = {location: data for (_, data), location in self._stored.items()}
        return MemoryPlan(self._program, self._board, sizes, buffers, first_values, jobs, constants)

    def _place_temporaries(
        self, method: Program
    ) -> tuple[dict[Buffer, Location], dict[int, Location]]:
        """Copy between delegates only where that makes the arenas smaller."""
        choices = [True, False] if len(method.delegates) > 1 else [True]
        candidates = [Lifetimes(method, across_delegates=choice) for choice in choices]
        lifetimes, arenas = min(
            ((candidate, self._pack(candidate)) for candidate in candidates),
            key=lambda packed: sum(map(extent, packed[1].values())),
        )
        where = {}
        for area, offsets in arenas.items():
            self._sizes[area] = max(self._sizes[area], extent(offsets))
            where.update({block: Location(area, offset) for block, offset in offsets.items()})
        return (
            {buffer: where[block] for buffer, block in lifetimes.buffers.items()},
            {index: where[block] for index, block in lifetimes.scratches.items()},
        )

    def _pack(self, lifetimes: Lifetimes) -> dict[Area, dict[Block, int]]:
        scratches = set(lifetimes.scratches.values())
        groups = defaultdict(list)
        for group in lifetimes.groups:
            area = self._cpu_arena if scratches.isdisjoint(group) else self._npu_arena
            groups[area].append(group)
        return {area: pack(members) for area, members in groups.items()}

    def _place_job(self, call: DelegateCall, scratch: Location) -> JobMemory:
        stream = call.stream
        regions = {
            CONSTANTS_REGION: self._store(self._npu_weights, stream.constants),
            SCRATCH_REGION: scratch,
        }
        if stream.fast_scratch_size:
            # Only Dedicated_Sram has one, and then it is all that the SRAM arena holds.
            regions[FAST_SCRATCH_REGION] = Location(Area.SRAM_ARENA, 0)
            size = max(self._sizes[Area.SRAM_ARENA], stream.fast_scratch_size)
            self._sizes[Area.SRAM_ARENA] = size
        if stream.state_size:
            regions[STATE_REGION] = Location(self._state, 0)
        commands, resident = relocated(stream)
        if resident:
            regions[RESIDENT_REGION] = self._store(Area.SRAM_WEIGHTS, resident)
        padding = -read_payload(commands).commands_offset % TENSOR_ALIGNMENT
        payload = self._store(self._npu_weights, bytes(padding) + commands).plus(padding)
        return JobMemory(payload, regions)

    def _store(self, area: Area, data: bytes) -> Location:
        """Equal constants are stored once."""
        if (area, data) not in self._stored:
            self._stored[area, data] = self._append(area, len(data))
        return self._stored[area, data]

    def _append(self, area: Area, size: int) -> Location:
        location = Location(area, self._sizes[area])
        self._sizes[area] += round_up(max(size, 1), TENSOR_ALIGNMENT)
        return location
