"""The memory that the NPU reaches, and the checks on each access to it."""

import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from armsdk.npu.bits import Array, ceil_div
from armsdk.npu.errors import AccessError, BusError, UnwrittenReadError
from armsdk.support.spans import merged

PAGE_SIZE = 4096
BYTE = np.dtype(np.uint8)

_Error = TypeVar("_Error", bound=AccessError)


class RegionBytes:
    """Bytes that the NPU uses in place."""

    # 0xFF for each byte that holds a value. None means that all of them do.
    written: Array | None = None

    def __init__(self, buffer: bytes | bytearray | memoryview | mmap.mmap | Array) -> None:
        self.data: Array = np.frombuffer(buffer, np.uint8)

    def fetch(self, start: int, end: int, *, writing: bool = False) -> None:
        """Make `data[start:end]` current, before an access."""


class BlankMemory(RegionBytes):
    """Memory that starts without contents, and knows which bytes have been written since."""

    written: Array

    def __init__(self, size: int) -> None:
        super().__init__(np.zeros(size, np.uint8))
        self.written = np.zeros(size, np.uint8)


class PagedMemory(RegionBytes):
    """A copy of memory that is slow to reach, loaded only where the NPU touches it.

    `load(offset, size)` reads the real memory and `store(offset, data)` writes it.
    """

    def __init__(
        self, size: int, load: Callable[[int, int], bytes], store: Callable[[int, bytes], object]
    ) -> None:
        # The operating system commits zeroed pages on first use, so size costs nothing.
        super().__init__(np.zeros(size, np.uint8))
        self._written: list[range] = []
        self._present = np.zeros(ceil_div(size, PAGE_SIZE), bool)
        self._load = load
        self._store = store

    def fetch(self, start: int, end: int, *, writing: bool = False) -> None:
        if writing:
            self._written.append(range(start, end))
        first = start // PAGE_SIZE
        present = self._present[first : ceil_div(end, PAGE_SIZE)]
        if present.all():
            return
        for low, high in self._runs(~present, first):
            self.data[low:high] = np.frombuffer(self._load(low, high - low), np.uint8)
        present[:] = True

    @property
    def written_spans(self) -> list[range]:
        return merged(self._written)

    def flush(self) -> None:
        """Store what was written, and nothing beside it, which the CPU may have changed since."""
        for span in self.written_spans:
            self._store(span.start, self.data[span.start : span.stop].tobytes())
        self.forget()

    def forget(self) -> None:
        self._present[:] = False
        self._written = []

    def _runs(self, pages: Array, first: int) -> Iterator[tuple[int, int]]:
        """The byte ranges of each run of marked pages; `pages[0]` is page number `first`."""
        edges = np.flatnonzero(np.diff(pages, prepend=False, append=False))
        for low, high in ((edges + first) * PAGE_SIZE).reshape(-1, 2).tolist():
            yield low, min(high, self.data.size)


@dataclass(frozen=True)
class Region:
    """What one base pointer sees: `size` bytes of a memory from `base`, or all up to its end."""

    memory: RegionBytes
    base: int = 0
    size: int | None = None
    writable: bool = True


class Pattern(NamedTuple):
    """A strided array within a region. Strides are in bytes, and may be negative."""

    address: int
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: np.dtype[Any] = BYTE

    @classmethod
    def run(cls, address: int, length: int) -> "Pattern":
        """Consecutive bytes."""
        return cls(address, (length,), (1,))

    def extent(self) -> tuple[int, int]:
        """The lowest address, and one past the highest."""
        low = self.address
        high = low + self.dtype.itemsize
        for count, stride in zip(self.shape, self.strides, strict=True):
            if count == 0:
                return self.address, self.address
            if stride < 0:
                low += (count - 1) * stride
            else:
                high += (count - 1) * stride
        return low, high


class RegionAccess:
    """Checked access to one region. Its number is None for the NPU's own table memory."""

    def __init__(self, number: int | None, region: Region | None) -> None:
        self._number = number
        self._name = "the table memory" if number is None else f"region {number}"
        region = region or Region(RegionBytes(b""))
        self._memory = region.memory
        self._base = region.base
        room = max(0, region.memory.data.size - region.base) if region.base >= 0 else 0
        self._size = room if region.size is None else min(region.size, room)
        self._writable = region.writable and region.memory.data.flags.writeable

    def read(self, pattern: Pattern) -> Array:
        """A view of values that must all have been written."""
        values, written = self.views(pattern)
        if written is not None and written.size and written.min() != _all_ones(written):
            index = np.unravel_index(written.argmin(), written.shape)
            address = pattern.address + int(np.dot(index, pattern.strides))
            message = f"The stream reads byte {address} of {self._name}, which nothing wrote"
            raise self._error(UnwrittenReadError, message, address)
        return values

    def read_bytes(self, address: int, length: int) -> bytes:
        return self.read(Pattern.run(address, length)).tobytes()

    def write(self, pattern: Pattern, values: Array) -> None:
        """Store values, keeping the low bits of those that do not fit."""
        target, written = self.views(pattern, writing=True)
        target[...] = values
        if written is not None:
            written[...] = _all_ones(written)

    def views(self, pattern: Pattern, *, writing: bool = False) -> tuple[Array, Array | None]:
        """Views of the values and of their `Memory.written` marks, after checking bounds."""
        low, high = self.check(pattern, writing=writing)
        memory = self._memory
        memory.fetch(self._base + low, self._base + high, writing=writing)
        offset = self._base + pattern.address
        values: Array = np.ndarray(
            pattern.shape, pattern.dtype, memory.data, offset, pattern.strides
        )
        if memory.written is None:
            return values, None
        marks = f"u{pattern.dtype.itemsize}"
        return values, np.ndarray(pattern.shape, marks, memory.written, offset, pattern.strides)

    def check(self, pattern: Pattern, *, writing: bool = False) -> tuple[int, int]:
        """Refuse an access that the region does not allow. Returns its extent."""
        low, high = pattern.extent()
        if low < 0 or high > self._size:
            reason = f"has {self._size} bytes" if self._size else "is empty or not mapped"
            address = low if low < 0 else max(low, self._size)
        elif writing and not self._writable:
            reason, address = "is read-only", low
        else:
            return low, high
        verb = "writes" if writing else "reads"
        message = f"The stream {verb} bytes {low} to {high - 1} of {self._name}, which {reason}"
        raise self._error(BusError, message, address)

    def _error(self, kind: type[_Error], message: str, address: int) -> _Error:
        error = kind(message)
        error.region = self._number
        error.address = address
        return error


def _all_ones(marks: Array) -> int:
    return (1 << 8 * marks.itemsize) - 1
