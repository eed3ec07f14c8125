"""The NPU's performance monitor. It counts what the timing model estimates."""

from enum import IntEnum

from armsdk.program.loads import Load
from armsdk.spec.npu import Family, Npu
from armsdk.spec.pmu import Event, beat_bytes


class _Register(IntEnum):
    CONTROL = 0x00
    ENABLE = 0x04  # This and the next two set bits. The register after each clears them.
    OVERFLOW = 0x0C
    INTERRUPT = 0x14
    CYCLES = 0x20
    CYCLES_HIGH = 0x24
    COUNTS = 0x180
    EVENTS = 0x200


_COUNTING, _CLEAR_COUNTS, _CLEAR_CYCLES, _OBEY_MASK = 1, 2, 4, 8
_COUNTER_COUNT_SHIFT = 11
_CYCLE_COUNTER = 31
_FLAGS = (_Register.ENABLE, _Register.OVERFLOW, _Register.INTERRUPT)


class Pmu:
    def __init__(self, npu: Npu) -> None:
        is_u85 = npu.family is Family.U85
        start = 0x1180 if is_u85 else 0x180
        self.offsets = range(start, start + 0x240)
        self._beat = beat_bytes(npu)
        self._counter_count = 8 if is_u85 else 4
        self._registers: dict[int, int] = {}

    def read(self, offset: int) -> int:
        offset -= self.offsets.start
        if offset == _Register.CONTROL:
            return self._get(offset) | self._counter_count << _COUNTER_COUNT_SHIFT
        return self._get(offset - 4 if offset - 4 in _FLAGS else offset)

    def write(self, offset: int, value: int) -> None:
        offset -= self.offsets.start
        counters = 1 << _CYCLE_COUNTER | (1 << self._counter_count) - 1
        if offset == _Register.CONTROL:
            self._registers[offset] = value & (_COUNTING | _OBEY_MASK)
            if value & _CLEAR_CYCLES:
                self._registers |= {_Register.CYCLES: 0, _Register.CYCLES_HIGH: 0}
            if value & _CLEAR_COUNTS:
                self._registers |= {_Register.COUNTS + 4 * n: 0 for n in range(self._counter_count)}
        elif offset in _FLAGS:
            self._registers[offset] = self._get(offset) | value & counters
        elif offset - 4 in _FLAGS:
            self._registers[offset - 4] = self._get(offset - 4) & ~value
        else:
            self._registers[offset] = value & 0xFFFF if offset == _Register.CYCLES_HIGH else value

    def count(self, load: Load) -> None:
        """Add to the counters that are on."""
        if not self._get(_Register.CONTROL) & _COUNTING:
            return
        cycles = load.cycles
        events: dict[int, int] = {
            Event.CYCLE: cycles,
            Event.ACTIVE: cycles,
            Event.MACS_ACTIVE: load.mac_cycles,
            Event.OUTPUT_ACTIVE: load.output_cycles,
            Event.SRAM_READ_BEAT: load.sram_read // self._beat,
            Event.SRAM_WRITE_BEAT: load.sram_written // self._beat,
            Event.EXTERNAL_READ_BEAT: load.external_read // self._beat,
            Event.EXTERNAL_WRITE_BEAT: load.external_written // self._beat,
        }
        total = self._get(_Register.CYCLES_HIGH) << 32 | self._get(_Register.CYCLES)
        high, low = divmod(self._added(_CYCLE_COUNTER, total, cycles, 48), 1 << 32)
        self._registers |= {_Register.CYCLES: low, _Register.CYCLES_HIGH: high}
        for counter in range(self._counter_count):
            more = events.get(self._get(_Register.EVENTS + 4 * counter), 0)
            offset = _Register.COUNTS + 4 * counter
            self._registers[offset] = self._added(counter, self._get(offset), more, 32)

    def _added(self, counter: int, total: int, more: int, bits: int) -> int:
        if self._get(_Register.ENABLE) >> counter & 1:
            total += more
        if total >> bits:
            self._registers[_Register.OVERFLOW] = self._get(_Register.OVERFLOW) | 1 << counter
        return total % (1 << bits)

    def _get(self, offset: int) -> int:
        return self._registers.get(offset, 0)
