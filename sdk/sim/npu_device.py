"""The Ethos-U's register window, with the NPU model behind it."""

import time
from collections import deque
from collections.abc import Callable
from enum import IntEnum

from armsdk.boards import Board
from armsdk.boards.timing import memory_timings
from armsdk.errors import DeviceError
from armsdk.npu import BusError, OrderError, StreamError, WeightError
from armsdk.npu.operations import Interrupt
from armsdk.npu.timing import Memories, estimate
from armsdk.program.loads import Load
from armsdk.sim.npu_bus import NpuBus, Pointer, UnreachableError
from armsdk.sim.pmu import Pmu
from armsdk.sim.qemu import Qemu
from armsdk.spec.npu import Family, Npu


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
_EXTERNAL_PORT = 1 << 2  # In MEM_ATTR.
_REGION_COUNT = 8
_WORD = 4
_TICKS = 1 << 32  # The clock that is read wraps there.
_IDS = {Family.U55: 0x1010_4201, Family.U65: 0x1006_6001, Family.U85: 0x2000_7001}
_READ_ONLY = (
    MappedRegister.ID,
    MappedRegister.STATUS,
    MappedRegister.QREAD,
    MappedRegister.PROT,
    MappedRegister.CONFIG,
)


class NpuDevice:
    """A job takes the timing model's cycles, as ticks of the CPU's clock.

    At an irq command it gives the CPU time to look, as the next operation would: until that clears
    the command's mask, or has read STATUS three times, or twice after clearing the interrupt.
    """

    def __init__(self, qemu: Qemu, board: Board, npu: Npu) -> None:
        is_u85 = npu.family is Family.U85
        self.window = range(board.npu.base, board.npu.base + (0x2000 if is_u85 else 0x1000))
        self.failure: str | None = None  # Why the latest job failed, which hardware cannot say.
        self.on_failure: Callable[[str], object] = lambda _: None
        self.busy_seconds = 0.0
        # What the CPU ran from the start of each job until it last looked at STATUS.
        self.waiting_instructions = 0
        self.bus = NpuBus(qemu, board, npu)
        self._qemu = qemu
        self._irq = board.npu.irq
        self._timings = memory_timings(board)
        self._npu = npu
        self._pmu = Pmu(npu)
        self._ahead: deque[tuple[Interrupt, Load]] = deque()  # What is left of the job.
        self._due: int | None = None  # When the first of those comes, unless the job is waiting.
        self._waiting_since: int | None = None
        self._answers = self._mask = 0
        self._modelled = (
            range(MappedRegister.CONFIG + 4),
            range(MappedRegister.POWER_CTRL, MappedRegister.AXI_EXT + 4)
            if is_u85
            else range(MappedRegister.REGIONCFG, MappedRegister.MEM_ATTR + 16),
            range(MappedRegister.BASEP, MappedRegister.BASEP + 8 * _REGION_COUNT),
            self._pmu.offsets,
        )
        self._registers = self._after_reset(0)

    def read(self, offset: int) -> int:
        self._check_modelled(offset)
        self.advance()
        if offset in self._pmu.offsets:
            return self._pmu.read(offset)
        value = self._registers.get(offset, 0)
        if offset == MappedRegister.STATUS:
            self._count_waiting()
            self._note_answer()
        return value

    def write(self, offset: int, value: int) -> None:
        self._check_modelled(offset)
        self.advance()
        if offset in self._pmu.offsets:
            self._pmu.write(offset, value)
        elif offset == MappedRegister.RESET:
            self._ahead, self._due, self._waiting_since = deque(), None, None
            self.bus.end_job(has_results=False)
            self._registers, self._pmu = self._after_reset(value & 0b11), Pmu(self._npu)
            self._set_status(0)
        elif offset == MappedRegister.CMD:
            self._registers[offset] = value & _ALLOW_GATING
            self._registers[MappedRegister.STATUS] &= ~(value & _HISTORY)
            if value & _CLEAR_IRQ:
                self._set_status(self._registers[MappedRegister.STATUS] & ~StatusBit.IRQ)
            if value & self._mask:
                self._go_on()
            elif value & _CLEAR_IRQ:
                self._answers = 1  # A read before this was not the handler's.
            if value & _START and not self._ahead:
                self._start()
        elif offset not in _READ_ONLY:
            self._registers[offset] = value

    def advance(self) -> int | None:
        """Raise the interrupt that is due. Gives the ticks until the next, if one is on its way."""
        if self._due is None:
            return None
        if 0 < (left := (self._due - self._qemu.now()) % _TICKS) < _TICKS // 2:
            return left
        interrupt, load = self._ahead.popleft()
        self._pmu.count(load)
        self._registers[MappedRegister.QREAD] = interrupt.offset + _WORD
        if interrupt.is_stop:
            self.bus.end_job(has_results=True)
        self._due, self._answers, self._mask = None, 0, interrupt.mask << _HISTORY_SHIFT
        self._signal(
            self._mask | (StatusBit.STREAM_ENDED if interrupt.is_stop else StatusBit.RUNNING)
        )
        return None

    def _start(self) -> None:
        self.failure, began, registers = None, time.monotonic(), self._registers
        queue = self._pointer(MappedRegister.QBASE, registers.get(MappedRegister.QCONFIG, 0))
        selectors = registers.get(MappedRegister.REGIONCFG, 0)
        pointers = {
            number: self._pointer(MappedRegister.BASEP + 8 * number, selectors >> 2 * number)
            for number in range(_REGION_COUNT)
        }
        bus = self.bus
        try:
            operations = bus.run(queue, registers.get(MappedRegister.QSIZE, 0), pointers)
        except UnreachableError as error:
            self._fail(f"The command stream {error}.", StatusBit.BUS_ERROR)
        except OrderError as error:  # Hardware would carry on, and give wrong values or not.
            raise DeviceError(f"{error}.") from None
        except BusError as error:
            registers[MappedRegister.QREAD] = error.offset or 0
            self._fail(bus.unreachable.get(error.region, str(error)), StatusBit.BUS_ERROR)
        except StreamError as error:
            registers[MappedRegister.QREAD] = error.offset or 0
            decoding = isinstance(error, WeightError) and self._npu.family is not Family.U85
            self._fail(str(error), StatusBit.WEIGHT_FAULT if decoding else StatusBit.PARSE_ERROR)
        else:
            memories = Memories(self._timings, bus.external, bus.has_external_commands)
            self._ahead.extend(estimate(self._npu, operations, memories).interrupts)
            kept = registers[MappedRegister.STATUS] & (_HISTORY | StatusBit.IRQ)
            self._set_status(kept | StatusBit.RUNNING)
            self._qemu.start_clock()
            self._go_on()
            self._waiting_since = self._qemu.instructions()
        self.busy_seconds += time.monotonic() - began

    def _count_waiting(self) -> None:
        if self._waiting_since is not None:
            since, self._waiting_since = self._waiting_since, self._qemu.instructions()
            self.waiting_instructions += self._waiting_since - since

    def _note_answer(self) -> None:
        self._answers += 1
        if self._answers == _ANSWERS_TO_GO_ON:
            self._go_on()

    def _go_on(self) -> None:
        if self._ahead and self._due is None:
            ticks = min(self._ahead[0][1].cycles, _TICKS // 2 - 1)
            self._due = self._qemu.now() + ticks
            self._qemu.set_alarm(ticks)

    def _fail(self, reason: str, status: StatusBit) -> None:
        self.failure = reason
        self.on_failure(reason)
        self.bus.end_job(has_results=False)
        self._signal(status)

    def _signal(self, status: int) -> None:
        self._set_status(self._registers[MappedRegister.STATUS] & _HISTORY | status | StatusBit.IRQ)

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
        self._qemu.set_irq(self._irq, bool(status & StatusBit.IRQ))

    def _pointer(self, offset: int, selector: int) -> Pointer:
        registers = self._registers
        high = 0 if self._npu.family is Family.U55 else registers.get(offset + 4, 0)
        if self._npu.family is Family.U85:
            attributes = registers.get(MappedRegister.MEM_ATTR + 4 * (selector & 0b11), 0)
            is_external = bool(attributes & _EXTERNAL_PORT)
        else:
            is_external = selector & 0b11 >= 2
        return Pointer(high << 32 | registers.get(offset, 0), "external" if is_external else "sram")
