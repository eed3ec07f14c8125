"""The Ethos-U's register window, with the NPU model behind it."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from enum import IntEnum

from armsdk.boards import Board
from armsdk.errors import DeviceError
from armsdk.npu import BusError, PagedMemory, Region, StreamError, WeightError, execute
from armsdk.npu.sequencer import Signalled
from armsdk.program.stream import CONSTANTS_REGION
from armsdk.sim.pmu import Pmu
from armsdk.sim.qemu import Qemu
from armsdk.spec.npu import Family, Npu
from armsdk.spec.pmu import Event, beat_bytes


class MappedRegister(IntEnum):
    ID = 0x00
    STATUS = 0x04
    CMD = 0x08
    RESET = 0x0C
    QBASE = 0x10
    QREAD = 0x18
    QCONFIG = 0x1C
    QSIZE = 0x20
    PROT = 0x24
    CONFIG = 0x28
    POWER_CTRL = 0x38
    REGIONCFG = 0x3C
    MEM_ATTR = 0x40  # Four of them; AXI_LIMIT on U55 and U65.
    AXI_EXT = 0x54
    BASEP = 0x80  # Eight, of 64 bits.


class StatusBit(IntEnum):
    RUNNING = 1 << 0
    IRQ = 1 << 1
    BUS_ERROR = 1 << 2
    PARSE_ERROR = 1 << 4
    STREAM_ENDED = 1 << 5
    WEIGHT_FAULT = 1 << 7  # U55 and U65.


_START, _CLEAR_IRQ, _ALLOW_GATING = 0x1, 0x2, 0xC
_HISTORY_SHIFT = 16  # STATUS gathers the masks of irq and stop commands there, and CMD clears them.
_HISTORY = 0xFFFF << _HISTORY_SHIFT
_ANSWERS_TO_GO_ON = 3
_BEAT_EVENTS = {
    "sram": (Event.SRAM_READ_BEAT, Event.SRAM_WRITE_BEAT),
    "external": (Event.EXTERNAL_READ_BEAT, Event.EXTERNAL_WRITE_BEAT),
}
_EXTERNAL_PORT = 1 << 2  # In MEM_ATTR.
_REGION_COUNT = 8
_ALIGNMENT = 16
_IDS = {Family.U55: 0x1010_4201, Family.U65: 0x1006_6001, Family.U85: 0x2000_7001}
_READ_ONLY = (
    MappedRegister.ID,
    MappedRegister.STATUS,
    MappedRegister.QREAD,
    MappedRegister.PROT,
    MappedRegister.CONFIG,
)


class _UnreachableError(Exception):
    """An address that the NPU's bus would refuse."""


class NpuDevice:
    """Runs a job inside the write that starts it.

    At an irq command it gives the CPU time to look, as the next operation would: until that clears
    the command's mask, or has cleared the interrupt or read STATUS three times in all.
    """

    def __init__(self, qemu: Qemu, board: Board, npu: Npu) -> None:
        is_u85 = npu.family is Family.U85
        self.window = range(board.npu.base, board.npu.base + (0x2000 if is_u85 else 0x1000))
        self.failure: str | None = None  # Why the latest job failed, which hardware cannot say.
        self.on_failure: Callable[[str], object] = lambda _: None
        self.busy_seconds = 0.0
        self._qemu = qemu
        self._board = board
        self._npu = npu
        self._pmu = Pmu(npu)
        self._job: Iterator[int] | None = None  # One that waits at an irq command.
        self._answers = self._mask = 0
        self._modelled = (
            range(MappedRegister.CONFIG + 4),
            range(MappedRegister.POWER_CTRL, MappedRegister.AXI_EXT + 4)
            if is_u85
            else range(MappedRegister.REGIONCFG, MappedRegister.MEM_ATTR + 16),
            range(MappedRegister.BASEP, MappedRegister.BASEP + 8 * _REGION_COUNT),
            self._pmu.offsets,
        )
        self._memories = {name: self._paged(name) for name in board.memory}
        self._registers = self._after_reset(0)

    def read(self, offset: int) -> int:
        self._check_modelled(offset)
        if offset in self._pmu.offsets:
            return self._pmu.read(offset)
        value = self._registers.get(offset, 0)
        if offset == MappedRegister.STATUS:
            self._note_answer()
        return value

    def write(self, offset: int, value: int) -> None:
        self._check_modelled(offset)
        if offset in self._pmu.offsets:
            self._pmu.write(offset, value)
        elif offset == MappedRegister.RESET:
            self._end_job()
            self._registers, self._pmu = self._after_reset(value & 0b11), Pmu(self._npu)
            self._set_status(0)
        elif offset == MappedRegister.CMD:
            self._registers[offset] = value & _ALLOW_GATING
            self._registers[MappedRegister.STATUS] &= ~(value & _HISTORY)
            if value & _CLEAR_IRQ:
                self._set_status(self._registers[MappedRegister.STATUS] & ~StatusBit.IRQ)
            if self._job and value & self._mask:
                self._go_on(self._job)
            elif value & _CLEAR_IRQ:
                self._note_answer()
            if value & _START and self._job is None:
                self._job = self._run_job()
                self._go_on(self._job)
        elif offset not in _READ_ONLY:
            self._registers[offset] = value

    def _note_answer(self) -> None:
        self._answers += 1
        if self._job and self._answers == _ANSWERS_TO_GO_ON:
            self._go_on(self._job)

    def _go_on(self, job: Iterator[int]) -> None:
        start, status = time.monotonic(), 0
        try:
            status = next(job)
        finally:
            if not status & StatusBit.RUNNING:
                self._end_job()
        self._answers, self._mask = 0, status & _HISTORY
        self._set_status(self._registers[MappedRegister.STATUS] & _HISTORY | status | StatusBit.IRQ)
        self.busy_seconds += time.monotonic() - start

    def _end_job(self) -> None:
        if self._job:
            self._job = None
            for memory in self._memories.values():
                memory.flush()

    def _check_modelled(self, offset: int) -> None:
        if not any(offset in registers for registers in self._modelled):
            raise DeviceError(f"The simulated {self._npu} has no register at offset {offset:#x}.")

    def _after_reset(self, protection: int) -> dict[int, int]:
        return {
            MappedRegister.ID: _IDS[self._npu.family],
            MappedRegister.CONFIG: self._npu.config_word,
            MappedRegister.STATUS: 0,
            MappedRegister.CMD: _ALLOW_GATING,
            MappedRegister.RESET: protection,
            MappedRegister.PROT: protection,
        }

    def _set_status(self, status: int) -> None:
        self._registers[MappedRegister.STATUS] = status
        self._qemu.set_irq(self._board.npu.irq, bool(status & StatusBit.IRQ))

    def _paged(self, name: str) -> PagedMemory:
        memory = self._board.memory[name]
        return PagedMemory(
            memory.size,
            lambda offset, size: self._qemu.read(memory.start + offset, size),
            lambda offset, data: self._qemu.write(memory.start + offset, data),
        )

    def _run_job(self) -> Iterator[int]:
        """Give the status at each interrupt. The CPU sees the results only after the last."""
        self.failure = None
        size = self.read(MappedRegister.QSIZE)
        regions, unreachable = self._regions()
        try:
            port = self._port(self.read(MappedRegister.QCONFIG))
            name, offset = self._reach(self._pointer(MappedRegister.QBASE), size, port)
            commands = self._qemu.read(self._board.memory[name].start + offset, size)
            *on_the_way, stop = execute(self._npu, commands, regions) or [Signalled()]
            for interrupt in on_the_way:
                yield self._arrive_at(interrupt) | StatusBit.RUNNING
            yield self._arrive_at(stop) | StatusBit.STREAM_ENDED
        except _UnreachableError as error:
            yield self._fail(f"The command stream {error}.", StatusBit.BUS_ERROR)
        except BusError as error:
            self._registers[MappedRegister.QREAD] = error.offset or 0
            yield self._fail(unreachable.get(error.region, str(error)), StatusBit.BUS_ERROR)
        except StreamError as error:
            self._registers[MappedRegister.QREAD] = error.offset or 0
            decoding = isinstance(error, WeightError) and self._npu.family is not Family.U85
            yield self._fail(
                str(error), StatusBit.WEIGHT_FAULT if decoding else StatusBit.PARSE_ERROR
            )

    def _fail(self, reason: str, status: StatusBit) -> StatusBit:
        self.failure = reason
        self.on_failure(reason)
        return status

    def _arrive_at(self, interrupt: Signalled) -> int:
        """Count as if every MAC did a unit of the model's work in each cycle. Gives the history."""
        cycles = 1 + interrupt.work // self._npu.macs
        events = Counter[int](dict.fromkeys((Event.CYCLE, Event.ACTIVE, Event.MACS_ACTIVE), cycles))
        for region, sizes in enumerate(interrupt.bytes_moved):
            port = self._port(self.read(MappedRegister.REGIONCFG) >> 2 * region)
            for event, size in zip(_BEAT_EVENTS[port], sizes, strict=True):
                events[event] += -(-size // beat_bytes(self._npu))
        self._pmu.count(cycles, events)
        self._registers[MappedRegister.QREAD] = interrupt.next_offset
        return interrupt.mask << _HISTORY_SHIFT

    def _regions(self) -> tuple[dict[int, Region], dict[int | None, str]]:
        """Map each base pointer, or say why not: that only matters if the stream uses it."""
        regions = {}
        unreachable: dict[int | None, str] = {}
        for number in range(_REGION_COUNT):
            address = self._pointer(MappedRegister.BASEP + 8 * number)
            port = self._port(self.read(MappedRegister.REGIONCFG) >> 2 * number)
            try:
                name, offset = self._reach(address, 1, port)
            except _UnreachableError as error:
                unreachable[number] = f"Region {number} {error}."
                continue
            memory = self._board.memory[name]
            port_writes = port == "sram" or self._npu.family is not Family.U55
            writable = memory.writable and port_writes and number != CONSTANTS_REGION
            regions[number] = Region(self._memories[name], offset, None, writable)
        return regions, unreachable

    def _pointer(self, offset: int) -> int:
        high = 0 if self._npu.family is Family.U55 else self.read(offset + 4)
        return high << 32 | self.read(offset)

    def _port(self, selector: int) -> str:
        selector &= 0b11
        if self._npu.family is Family.U85:
            external = bool(self.read(MappedRegister.MEM_ATTR + 4 * selector) & _EXTERNAL_PORT)
        else:
            external = selector >= 2
        return "external" if external else "sram"

    def _reach(self, address: int, size: int, port: str) -> tuple[str, int]:
        """The name of the memory that a port finds at an address, and the offset in it."""
        place = f"is at {address:#010x}"
        for name, memory in self._board.memory.items():
            offset = address - (memory.start if memory.npu_start is None else memory.npu_start)
            if not 0 <= offset <= memory.size - size:
                continue
            if memory.npu_port != port:
                raise _UnreachableError(f"{place} in {name}, which the {port} port does not reach")
            if address % _ALIGNMENT:
                raise _UnreachableError(f"{place}, which is not a multiple of {_ALIGNMENT}")
            return name, offset
        if seen := self._board.memory_at(address, size):
            raise _UnreachableError(f"{place}, the CPU's address for {seen} and not the NPU's")
        raise _UnreachableError(f"{place}, outside the memories of {self._board.name}")
