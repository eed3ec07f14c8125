"""The CPU's data cache, which QEMU lacks, as the worst that a real one may do.

It never writes a line back or drops one by itself. So memory holds only what was cleaned, and the
CPU may have an old copy of any line that was not invalidated. Nothing is computed from those old
values: the simulator stops where hardware might use one.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from armsdk.boards import Board
from armsdk.program.plan import Array
from armsdk.sim.cache_policy import CachePolicy
from armsdk.sim.image import Image
from armsdk.sim.qemu import Qemu
from armsdk.support.spans import common

LINE = 32
# Each line that firmware maintains is a trap, so it is told of a tiny cache, which it sweeps.
SETS, _WAYS = 1, 4
_CCR, _CLIDR = 0xE000_ED14, 0xE000_ED78
_IS_ON = 1 << 16
_MAINTENANCE = 0xE000_EF5C
# By offset: whether it cleans, whether it invalidates, and whether it takes a set and a way.
_OPERATIONS = {
    0x00: (False, True, False),
    0x04: (False, True, True),
    0x0C: (True, False, False),
    0x10: (True, False, True),
    0x14: (True, True, False),
    0x18: (True, True, True),
}
_EVERYTHING = range(1 << 32)
_CACHED_CPUS = ("cortex-m55", "cortex-m85", "cortex-m7")


def has_data_cache(board: Board) -> bool:
    return board.cpu.name in _CACHED_CPUS


class DataCache:
    """As a peripheral, it is the registers for maintenance."""

    window = range(_MAINTENANCE, _MAINTENANCE + 0x1C)

    def __init__(self, qemu: Qemu, image: Image, board: Board) -> None:
        self.policy = CachePolicy(qemu)
        self.control, self.identity = _Control(qemu, self._switch), _Identity()
        self.on_invalidate: Callable[[range], object] = lambda _: None
        self._qemu = qemu
        self._is_on = False
        shared = [range(x.start, x.end) for x in board.memory.values() if x.npu_port]
        self._variables = [
            part for own in image.variables for memory in shared if (part := common(own, memory))
        ]
        self._cleaned: dict[range, Array] = {}  # What the NPU finds in each of those.
        self._swept: dict[int, set[int]] = defaultdict(set)

    def read(self, offset: int) -> int:
        return 0

    def write(self, offset: int, value: int) -> None:
        cleans, invalidates, is_sweep = _OPERATIONS.get(offset, (False, False, False))
        lines = range(value & -LINE, (value & -LINE) + LINE)
        if is_sweep:
            self._swept[offset].add(value >> 30 | value // LINE % SETS << 2)
            if len(self._swept[offset]) < SETS * _WAYS:
                return
            del self._swept[offset]
            lines = _EVERYTHING
        if cleans:
            self.note_in_memory(lines, self._qemu.read)
        if invalidates:
            self.on_invalidate(lines)

    def holds(self, address: int) -> bool:
        return self._is_on and self.policy.at(address) != "uncached"

    def note_in_memory(self, span: range, read: Callable[[int, int], bytes]) -> None:
        for own, cleaned in self._cleaned.items():
            if part := common(own, span):
                place = slice(part.start - own.start, part.stop - own.start)
                cleaned[place] = np.frombuffer(read(part.start, len(part)), np.uint8)

    def unclean(self, span: range, read: Callable[[range], Array]) -> Array:
        """The addresses there of the bytes that the CPU has changed, and memory has not got."""
        found = [np.zeros(0, np.int64)]
        for own, cleaned in self._cleaned.items():
            if part := common(own, span):
                differs = read(part) != cleaned[part.start - own.start : part.stop - own.start]
                found.append(np.flatnonzero(differs) + part.start)
        addresses = np.concatenate(found)
        lines = np.unique(addresses // LINE).tolist()
        kept = [line for line in lines if self.policy.at(line * LINE) == "write-back"]
        return addresses[np.isin(addresses // LINE, kept)]

    def _switch(self, is_on: bool) -> None:
        if is_on != self._is_on:
            self._is_on = is_on
            self._cleaned = {own: np.zeros(len(own), np.uint8) for own in self._variables * is_on}
            self.note_in_memory(_EVERYTHING, self._qemu.read)


class _Control:
    """CCR. QEMU has its other bits, so the simulator lets each write reach QEMU too."""

    window = range(_CCR, _CCR + 4)

    def __init__(self, qemu: Qemu, switch: Callable[[bool], None]) -> None:
        self._qemu, self._switch, self._own = qemu, switch, 0

    def read(self, offset: int) -> int:
        return self._qemu.read_register(_CCR) | self._own

    def write(self, offset: int, value: int) -> None:
        self._own = value & _IS_ON
        self._switch(bool(self._own))


class _Identity:
    window = range(_CLIDR, _CLIDR + 12)

    def read(self, offset: int) -> int:
        """CLIDR names a data cache at level 1, CTR its lines, and CCSIDR its sets and ways."""
        return (0x0920_0002, 0x8303_C003, 0xF000_0001 | (SETS - 1) << 13 | (_WAYS - 1) << 3)[
            offset // 4
        ]

    def write(self, offset: int, value: int) -> None:
        """They are read-only."""
