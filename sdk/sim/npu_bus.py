"""What the NPU reaches through its ports, and what one job does there."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from armsdk.boards import Board
from armsdk.npu import PagedMemory, Region, StreamError, execute
from armsdk.npu.operations import Operation
from armsdk.npu.sequencer import read_operations
from armsdk.program.stream import CONSTANTS_REGION
from armsdk.sim.coherence import Coherence, Mapped
from armsdk.sim.qemu import Qemu
from armsdk.spec.npu import Family, Npu

_ALIGNMENT = 16


class Pointer(NamedTuple):
    address: int
    port: str


class UnreachableError(Exception):
    """An address that the NPU's bus would refuse."""


class NpuBus:
    """A job is computed when it starts. Its results stay here until it ends."""

    def __init__(self, qemu: Qemu, board: Board, npu: Npu) -> None:
        self.coherence: Coherence | None = None
        self.unreachable: dict[int | None, str] = {}  # Why a region of the job has no memory.
        self.external: frozenset[int] = frozenset()  # The regions that are not in the SRAM.
        self.has_external_commands = False
        self._qemu, self._board, self._npu = qemu, board, npu
        self._memories = {name: self._paged(name) for name in board.memory}

    def run(self, queue: Pointer, size: int, pointers: Mapping[int, Pointer]) -> list[Operation]:
        places, self.unreachable = {}, {}
        for number, pointer in pointers.items():
            try:
                places[number] = self._reach(pointer, 1)
            except UnreachableError as error:  # That only matters if the stream uses it.
                self.unreachable[number] = f"Region {number} {error}."
        home, start = self._reach(queue, size)
        commands = self._qemu.read(self._board.memory[home].start + start, size)
        self.external = frozenset(n for n, (name, _) in places.items() if self._is_slow(name))
        self.has_external_commands = self._is_slow(home)
        if self.coherence:
            mapped = {number: self._mapped(*place) for number, place in places.items()}
            with suppress(StreamError):  # Running it tells more.
                planned = read_operations(self._npu, commands)
                self.coherence.check_cleaned(self._mapped(home, start), size, planned, mapped)

        regions = {}
        for number, (name, offset) in places.items():
            port_writes = pointers[number].port == "sram" or self._npu.family is not Family.U55
            writable = self._board.memory[name].writable and number != CONSTANTS_REGION
            regions[number] = Region(self._memories[name], offset, None, writable and port_writes)
        operations = execute(self._npu, commands, regions)
        if self.coherence:
            self.coherence.job_started(
                self,
                (
                    range(start + span.start, start + span.stop)
                    for name, memory in self._memories.items()
                    for start in [self._board.memory[name].start]
                    for span in memory.written_spans
                ),
            )
        return operations

    def end_job(self, *, has_results: bool) -> None:
        if self.coherence:
            self.coherence.job_ended(self, self._result if has_results else None)
        for memory in self._memories.values():
            if has_results:
                memory.flush()
            memory.forget()

    def _result(self, address: int, size: int) -> bytes:
        name = self._board.memory_at(address, size)
        assert name
        return self._mapped(name, 0).read(range(address, address + size)).tobytes()

    def _is_slow(self, name: str) -> bool:
        placement = self._board.placement
        is_external = name == placement.external or self._board.memory[name].npu_port == "external"
        return is_external and name != placement.sram

    def _mapped(self, name: str, offset: int) -> Mapped:
        start = self._board.memory[name].start
        return Mapped(self._memories[name], start, start + offset)

    def _paged(self, name: str) -> PagedMemory:
        memory = self._board.memory[name]
        return PagedMemory(
            memory.size,
            lambda offset, size: self._qemu.read(memory.start + offset, size),
            lambda offset, data: self._qemu.write(memory.start + offset, data),
        )

    def _reach(self, pointer: Pointer, size: int) -> tuple[str, int]:
        """The name of the memory that a port finds at an address, and the offset in it."""
        address, port = pointer
        place = f"is at {address:#010x}"
        for name, memory in self._board.memory.items():
            offset = address - (memory.start if memory.npu_start is None else memory.npu_start)
            if not 0 <= offset <= memory.size - size:
                continue
            if memory.npu_port != port:
                raise UnreachableError(f"{place} in {name}, which the {port} port does not reach")
            if address % _ALIGNMENT:
                raise UnreachableError(f"{place}, which is not a multiple of {_ALIGNMENT}")
            return name, offset
        if seen := self._board.memory_at(address, size):
            raise UnreachableError(f"{place}, the CPU's address for {seen} and not the NPU's")
        raise UnreachableError(f"{place}, outside the memories of {self._board.name}")
