"""The Ethos-U's register window, with the NPU model behind it."""

import time
from enum import IntEnum, IntFlag

from armsdk.boards import Board
from armsdk.errors import DeviceError
from armsdk.npu import BusError, PagedMemory, Region, StreamError, WeightError, execute
from armsdk.program.stream import CONSTANTS_REGION
from armsdk.sim.qemu import Qemu
from armsdk.spec.npu import Family, Npu


class Register(IntEnum):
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


class Status(IntFlag):
    IRQ = 1 << 1
    BUS_ERROR = 1 << 2
    PARSE_ERROR = 1 << 4
    STREAM_ENDED = 1 << 5
    WEIGHT_FAULT = 1 << 7  # U55 and U65.


_START, _CLEAR_IRQ, _ALLOW_GATING = 0x1, 0x2, 0xC
_EXTERNAL_PORT = 1 << 2  # In MEM_ATTR.
_REGION_COUNT = 8
_ALIGNMENT = 16
_IDS = {Family.U55: 0x1010_4201, Family.U65: 0x1006_6001, Family.U85: 0x2000_7001}
_READ_ONLY = (Register.ID, Register.STATUS, Register.QREAD, Register.PROT, Register.CONFIG)


class _UnreachableError(Exception):
    """An address that the NPU's bus would refuse."""


class NpuDevice:
    """Runs a job inside the write that starts it. Its cycle counter stays at zero."""

    def __init__(self, qemu: Qemu, board: Board, npu: Npu) -> None:
        is_u85 = npu.family is Family.U85
        self.window = range(board.npu.base, board.npu.base + (0x2000 if is_u85 else 0x1000))
        self.failure: str | None = None  # Why the latest job failed, which hardware cannot say.
        self.busy_seconds = 0.0
        self._qemu = qemu
        self._board = board
        self._npu = npu
        pmu = 0x1180 if is_u85 else 0x180
        self._modelled = (
            range(Register.CONFIG + 4),
            range(Register.POWER_CTRL, Register.AXI_EXT + 4)
            if is_u85
            else range(Register.REGIONCFG, Register.MEM_ATTR + 16),
            range(Register.BASEP, Register.BASEP + 8 * _REGION_COUNT),
            range(pmu, pmu + 0x240),
        )
        self._memories = {name: self._paged(name) for name in board.memory}
        self._registers = self._after_reset(0)

    def read(self, offset: int) -> int:
        self._check_modelled(offset)
        return self._registers.get(offset, 0)

    def write(self, offset: int, value: int) -> None:
        self._check_modelled(offset)
        if offset == Register.RESET:
            self._registers = self._after_reset(value & 0b11)
            self._set_status(Status(0))
        elif offset == Register.CMD:
            self._registers[offset] = value & _ALLOW_GATING
            if value & _CLEAR_IRQ:
                self._set_status(Status(self.read(Register.STATUS)) & ~Status.IRQ)
            if value & _START:
                start = time.monotonic()
                self._set_status(self._run_job() | Status.IRQ)
                self.busy_seconds += time.monotonic() - start
        elif offset not in _READ_ONLY:
            self._registers[offset] = value

    def _check_modelled(self, offset: int) -> None:
        if not any(offset in registers for registers in self._modelled):
            raise DeviceError(f"The simulated {self._npu} has no register at offset {offset:#x}.")

    def _after_reset(self, protection: int) -> dict[int, int]:
        return {
            Register.ID: _IDS[self._npu.family],
            Register.CONFIG: self._npu.config_word,
            Register.CMD: _ALLOW_GATING,
            Register.RESET: protection,
            Register.PROT: protection,
        }

    def _set_status(self, status: Status) -> None:
        self._registers[Register.STATUS] = int(status)
        self._qemu.set_irq(self._board.npu.irq, Status.IRQ in status)

    def _paged(self, name: str) -> PagedMemory:
        memory = self._board.memory[name]
        return PagedMemory(
            memory.size,
            lambda offset, size: self._qemu.read(memory.start + offset, size),
            lambda offset, data: self._qemu.write(memory.start + offset, data),
        )

    def _run_job(self) -> Status:
        self.failure = None
        size = self.read(Register.QSIZE)
        regions, unreachable = self._regions()
        try:
            address = self._pointer(Register.QBASE)
            self._reach(address, size, self._port(self.read(Register.QCONFIG)))
            execute(self._npu, self._qemu.read(address, size), regions)
        except _UnreachableError as error:
            self.failure = f"The command stream {error}."
            return Status.BUS_ERROR
        except StreamError as error:
            self._registers[Register.QREAD] = error.offset or 0
            self.failure = str(error)
            if isinstance(error, BusError):
                self.failure = unreachable.get(error.region, self.failure)
                return Status.BUS_ERROR
            if isinstance(error, WeightError) and self._npu.family is not Family.U85:
                return Status.WEIGHT_FAULT
            return Status.PARSE_ERROR
        finally:
            for memory in self._memories.values():
                memory.flush()
        self._registers[Register.QREAD] = size
        return Status.STREAM_ENDED

    def _regions(self) -> tuple[dict[int, Region], dict[int | None, str]]:
        """Map each base pointer, or say why not: that only matters if the stream uses it."""
        regions = {}
        unreachable: dict[int | None, str] = {}
        for number in range(_REGION_COUNT):
            address = self._pointer(Register.BASEP + 8 * number)
            port = self._port(self.read(Register.REGIONCFG) >> 2 * number)
            try:
                name = self._reach(address, 1, port)
            except _UnreachableError as error:
                unreachable[number] = f"Region {number} {error}."
                continue
            memory = self._board.memory[name]
            port_writes = port == "sram" or self._npu.family is not Family.U55
            writable = memory.writable and port_writes and number != CONSTANTS_REGION
            regions[number] = Region(self._memories[name], address - memory.start, None, writable)
        return regions, unreachable

    def _pointer(self, offset: int) -> int:
        high = 0 if self._npu.family is Family.U55 else self.read(offset + 4)
        return high << 32 | self.read(offset)

    def _port(self, selector: int) -> str:
        selector &= 0b11
        if self._npu.family is Family.U85:
            external = bool(self.read(Register.MEM_ATTR + 4 * selector) & _EXTERNAL_PORT)
        else:
            external = selector >= 2
        return "external" if external else "sram"

    def _reach(self, address: int, size: int, port: str) -> str:
        """The name of the memory that a port finds at an address."""
        place = f"is at {address:#010x}"
        name = self._board.memory_at(address, size)
        if name is None:
            raise _UnreachableError(f"{place}, outside the memories of {self._board.name}")
        if self._board.memory[name].npu_port != port:
            raise _UnreachableError(f"{place} in {name}, which the {port} port does not reach")
        if address % _ALIGNMENT:
            raise _UnreachableError(f"{place}, which is not a multiple of {_ALIGNMENT}")
        return name
