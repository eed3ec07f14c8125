"""Stops the simulator where the CPU and an NPU's job would disagree about memory on hardware."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from armsdk.errors import DeviceError
from armsdk.npu import PagedMemory
from armsdk.npu.memory import Pattern
from armsdk.npu.operations import Footprint, Operation, reads_of, writes_of
from armsdk.program.plan import Array
from armsdk.sim.data_cache import DataCache
from armsdk.sim.image import Image
from armsdk.sim.qemu import Qemu
from armsdk.support.spans import common, merged, without

_WRITES, _READS = b"2", b"3"  # Kinds of watchpoint.
_CLEAN = "Clean it before the job, in armsdk_cache_clean, or make that memory uncached."
_INVALIDATE = (
    "Invalidate it after the job, in armsdk_cache_invalidate, or make that memory uncached."
)


class Mapped(NamedTuple):
    """A region of a job, at the CPU's addresses."""

    memory: PagedMemory
    memory_start: int
    base: int

    def span_of(self, pattern: Pattern) -> range:
        low, high = pattern.extent()
        whole = range(self.memory_start, self.memory_start + self.memory.data.size)
        return common(range(self.base + low, self.base + high), whole)

    def read(self, span: range) -> Array:
        start, end = span.start - self.memory_start, span.stop - self.memory_start
        self.memory.fetch(start, end)
        return self.memory.data[start:end]


class Coherence:
    """Watchpoints guard what a job writes, until the CPU may use it."""

    def __init__(self, qemu: Qemu, image: Image, cache: DataCache | None) -> None:
        self._qemu, self._image, self._cache = qemu, image, cache
        self._running: dict[object, list[range]] = {}  # What the job of each NPU will write.
        self._stale: list[range] = []
        self._watched: set[range] = set()
        if cache:
            cache.on_invalidate = self._invalidate

    def check_cleaned(
        self,
        commands: Mapped,
        size: int,
        operations: Sequence[Operation],
        regions: Mapping[int, Mapped],
    ) -> None:
        """Before the job has run."""
        if self._cache is None:
            return
        unclean = self._cache.unclean
        self._require_none(unclean(commands.span_of(Pattern.run(0, size)), commands.read))
        reads = [extent for op in operations for extent in reads_of(op)]
        for number, region in regions.items():
            spans = merged(region.span_of(x.pattern) for x in reads if x.region == number)
            for span in spans:
                if (addresses := unclean(span, region.read)).size:
                    self._require_none(
                        _read_first(addresses - region.base, number, operations) + region.base
                    )

    def job_started(self, npu: object, written: Iterable[range]) -> None:
        self._running[npu] = list(written)
        self._update_watchpoints()

    def job_ended(self, npu: object, read: Callable[[int, int], bytes] | None) -> None:
        """The CPU may be running. `read` gives the results, unless the job was cut off."""
        for span in self._running.pop(npu, ()):
            if read and self._cache and self._cache.holds(span.start):
                self._cache.note_in_memory(span, read)
                self._stale = merged([*self._stale, span])

    def watches(self, address: int) -> bool:
        return any(span.start == address for span in self._watched)

    def note_access(self, address: int, is_read: bool, place: Callable[[], str]) -> None:
        """The CPU is about to touch the watched span that starts there."""
        span = next(span for span in self._watched if span.start == address)
        if any(span in spans for spans in self._running.values()):
            verb = "reads" if is_read else "writes"
            raise DeviceError(
                f"{place()} {verb} {self._describe(span)} while a job of the NPU is still writing "
                "there. Wait for the job to end."
            )
        if is_read and span in self._stale:
            raise DeviceError(
                f"{place()} reads {self._describe(span)}, which the NPU wrote and the data cache "
                f"may still hold from before. {_INVALIDATE}"
            )
        if not is_read:  # The buffer is being put to another use.
            self._stale = without(self._stale, span)
        self._update_watchpoints()

    def _invalidate(self, lines: range) -> None:
        self._stale = without(self._stale, lines)
        self._update_watchpoints()

    def _update_watchpoints(self) -> None:
        running = [span for spans in self._running.values() for span in spans]
        for span in running:
            self._stale = without(self._stale, span)
        wanted = {*running, *self._stale}
        for letter, spans in (b"z", self._watched - wanted), (b"Z", wanted - self._watched):
            for span in spans:
                for kind in _WRITES, _READS:
                    self._qemu.gdb.ask(b"%s%s,%x,%x" % (letter, kind, span.start, len(span)))
        self._watched = wanted

    def _require_none(self, addresses: Array) -> None:
        if addresses.size:
            raise DeviceError(
                f"The NPU reads {self._image.buffer_at(int(addresses[0]))}, which the CPU wrote "
                f"and may still hold in its data cache. {_CLEAN}"
            )

    def _describe(self, span: range) -> str:
        return f"the {len(span):,} bytes from {self._image.buffer_at(span.start)}"


def _read_first(offsets: Array, region: int, operations: Sequence[Operation]) -> Array:
    """Those of these bytes of a region that one operation reads before any has written them."""

    def touched(extents: list[Footprint]) -> Array:
        marks = np.zeros(len(offsets), bool)
        for number, (address, shape, strides, dtype) in extents:
            low, high = Pattern(address, shape, strides, dtype).extent()
            inside = (low <= offsets) & (offsets < high)
            if number == region and inside.any():
                covered = np.zeros(high - low, np.uint8)
                view = (*shape, dtype.itemsize), np.uint8, covered, address - low, (*strides, 1)
                np.ndarray(*view)[...] = 1
                marks[inside] |= covered[offsets[inside] - low] > 0
        return marks

    for op in operations:
        if (read := touched(reads_of(op))).any():
            return offsets[read]
        offsets = offsets[~touched(writes_of(op))]
    return offsets[:0]
