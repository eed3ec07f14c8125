"""Carries out one Thumb load or store on behalf of a guest that is stopped before it."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from armsdk.sim.gdb_remote import PacketChannel

PC = 15
_XPSR = 16
_WORD = 0xFFFF_FFFF
_CORE_REGISTERS = struct.Struct("<17I")
_GDB_D0 = 26
_S0 = 32  # Our number for the first single-precision register.


class CoreRegisters:
    """The stopped CPU's registers. Changes to core registers take effect through `packet`."""

    def __init__(self, gdb: PacketChannel, core: list[int]) -> None:
        self._gdb = gdb
        self._core = core

    @classmethod
    def fetch(cls, gdb: PacketChannel) -> Self:
        return cls(gdb, list(_CORE_REGISTERS.unpack(bytes.fromhex(gdb.ask(b"g").decode()))))

    def packet(self) -> bytes:
        return b"G" + _CORE_REGISTERS.pack(*self._core).hex().encode()

    def __getitem__(self, number: int) -> int:
        if number < _S0:
            return self._core[number]
        double, half = divmod(number - _S0, 2)
        return self._halves(double)[half]

    def __setitem__(self, number: int, value: int) -> None:
        if number < _S0:
            self._core[number] = value & _WORD
            return
        double, half = divmod(number - _S0, 2)
        halves = self._halves(double)
        halves[half] = value
        self._gdb.ask(b"P%x=%s" % (_GDB_D0 + double, struct.pack("<2I", *halves).hex().encode()))

    def _halves(self, double: int) -> list[int]:
        reply = self._gdb.ask(b"p%x" % (_GDB_D0 + double))
        return list(struct.unpack("<2I", bytes.fromhex(reply.decode())))


@dataclass(frozen=True)
class Access:
    """A transfer at base + offset, or at base if the offset is only applied afterwards."""

    length: int  # Of the instruction.
    load: bool
    registers: tuple[int, ...]
    base: int
    immediate: int = 0
    index: int | None = None  # A register that is shifted and added to the immediate.
    shift: int = 0
    size: int = 4
    signed: bool = False
    offset_first: bool = True
    write_back: bool = False

    def execute(
        self,
        registers: CoreRegisters,
        read: Callable[[int, int], int],
        write: Callable[[int, int, int], None],
    ) -> None:
        base = registers[self.base]
        index = 0 if self.index is None else registers[self.index] << self.shift
        moved = (base + self.immediate + index) & _WORD
        address = moved if self.offset_first else base
        limit = 1 << 8 * self.size
        for number in self.registers:
            if self.load:
                value = read(address, self.size)
                registers[number] = value - limit if self.signed and value >= limit // 2 else value
            else:
                write(address, self.size, registers[number] % limit)
            address += 4
        if self.write_back:
            registers[self.base] = moved
        registers[PC] += self.length
        registers[_XPSR] = _advance_it_block(registers[_XPSR])


def decode(code: bytes) -> Access | None:
    """Decode the four bytes at the PC. Helium, exclusive and branching forms give None."""
    first, second = struct.unpack("<2H", code)
    return _decode_wide(first, second) if first >= 0xE800 else _decode_narrow(first)


def _bits(value: int, high: int, low: int) -> int:
    return (value >> low) & ((2 << (high - low)) - 1)


def _bit(value: int, position: int) -> bool:
    return bool(value >> position & 1)


def _register_list(mask: int) -> tuple[int, ...]:
    return tuple(number for number in range(16) if _bit(mask, number))


def _decode_narrow(code: int) -> Access | None:
    group, load = _bits(code, 15, 12), _bit(code, 11)
    target, base = (_bits(code, 2, 0),), _bits(code, 5, 3)
    if group == 0b0101:  # STR, STRH, STRB, LDRSB, LDR, LDRH, LDRB, LDRSH with an index register
        form = _bits(code, 11, 9)
        size = (4, 2, 1, 1, 4, 2, 1, 2)[form]
        index = _bits(code, 8, 6)
        return Access(2, form > 2, target, base, index=index, size=size, signed=form in (3, 7))
    if group in (0b0110, 0b0111, 0b1000):  # A word, byte or halfword at an immediate offset
        size = (4, 1, 2)[group - 0b0110]
        return Access(2, load, target, base, _bits(code, 10, 6) * size, size=size)
    if group == 0b1100:  # LDM, STM
        listed, base = _register_list(_bits(code, 7, 0)), _bits(code, 10, 8)
        write_back = not (load and base in listed)
        return Access(
            2, load, listed, base, 4 * len(listed), offset_first=False, write_back=write_back
        )
    return None


def _decode_wide(first: int, second: int) -> Access | None:
    load, base, target = _bit(first, 4), _bits(first, 3, 0), _bits(second, 15, 12)
    offset_first, write_back = _bit(first, 8), _bit(first, 5)
    step = 4 if _bit(first, 7) else -4
    words = _bits(second, 7, 0)
    if base == PC:
        return None
    if first & 0xFE00 == 0xF800 and target != PC:
        return _decode_single(first, second)
    if first & 0xFE40 == 0xE840 and (offset_first or write_back):  # LDRD, STRD
        listed: tuple[int, ...] = (target, _bits(second, 11, 8))
    elif first & 0xFFC0 in (0xE880, 0xE900) and not _bit(second, PC):  # LDM, STM, LDMDB, STMDB
        listed = _register_list(second)
        words = len(listed)
    elif first & 0xFF20 == 0xED00 and second & 0x0E00 == 0x0A00:  # VLDR, VSTR
        low = _S0 + 2 * target
        listed = (low, low + 1) if _bit(second, 8) else (low + _bit(first, 6),)
    else:
        return None
    return Access(
        4, load, listed, base, step * words, offset_first=offset_first, write_back=write_back
    )


def _decode_single(first: int, second: int) -> Access:
    index, shift, offset_first, write_back = None, 0, True, False
    if _bit(first, 7):
        immediate = _bits(second, 11, 0)
    elif _bit(second, 11):
        immediate = _bits(second, 7, 0) * (1 if _bit(second, 9) else -1)
        offset_first, write_back = _bit(second, 10), _bit(second, 8)
    else:
        immediate, index, shift = 0, _bits(second, 3, 0), _bits(second, 5, 4)
    return Access(
        length=4,
        load=_bit(first, 4),
        registers=(_bits(second, 15, 12),),
        base=_bits(first, 3, 0),
        immediate=immediate,
        index=index,
        shift=shift,
        size=1 << _bits(first, 6, 5),
        signed=_bit(first, 8),
        offset_first=offset_first,
        write_back=write_back,
    )


def _advance_it_block(xpsr: int) -> int:
    """The state of an IT block is split over bits 15:10 and 26:25."""
    state = _bits(xpsr, 15, 10) << 2 | _bits(xpsr, 26, 25)
    state = (state & 0xE0) | (state << 1 & 0x1F) if state & 0b111 else 0
    return (xpsr & ~0x0600_FC00) | _bits(state, 7, 2) << 10 | _bits(state, 1, 0) << 25
