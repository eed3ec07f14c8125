"""Recovers which tensors share their bytes from the addresses in a .pte's own memory plan.

The file names no aliases. A view is a tensor at the address of its base, and state is memory that
is read before anything writes it. So this follows the instructions, and tracks what each address
holds at that moment.
"""

import bisect
import itertools
from collections.abc import Iterable

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError, Flatbuffer
from armsdk.program.plan import Buffer, Storage, Tensor
from armsdk.program.pte import POOL_SHIFT, SHARED_POOL, StoredTensor


def _overlap_error() -> InputError:
    return InputError(
        "The model's memory plan reads a tensor from part of another. The file is damaged, or was "
        "made with a custom memory planner or run_reinplace_pass. Export it again without those."
    )


class SharedBuffers:
    """What the methods of one file have in common."""

    def __init__(self) -> None:
        self.indices = itertools.count()
        self.constants: dict[tuple[int, int], Buffer] = {}
        self.state: dict[tuple[int | str, int], Buffer] = {}  # By address or name, and size.


class BufferTracker:
    def __init__(
        self, file: Flatbuffer, tensors: Iterable[StoredTensor], shared: SharedBuffers
    ) -> None:
        self._file, self._shared = file, shared
        self._first_values = {
            tensor.planned: tensor
            for tensor in tensors
            if tensor.planned is not None and tensor.position is not None and tensor.type.size
        }
        self._constants = shared.constants
        self._unplanned: dict[int, Buffer] = {}  # By value index.
        self._held: dict[int, Buffer] = {}  # By planned address. These never overlap.
        self._addresses: list[int] = []  # The keys of _held, in order.
        self._history: list[tuple[int, int, Storage]] = []

    def read(self, stored: StoredTensor) -> Tensor:
        buffer = self._find(stored)
        if buffer.size != stored.type.size:
            raise _overlap_error()
        return Tensor(buffer, *stored.type)

    def write(self, stored: StoredTensor) -> Tensor:
        """Give a tensor new contents, which is a new buffer unless it is state."""
        size, address = stored.type.size, stored.planned
        if address is None or not size:
            if size and stored.position is not None:
                raise DamagedFileError("an operator writes to a constant")
            known = self._unplanned.get(stored.index)
            if known is None or known.storage is not Storage.STATE:
                self._unplanned[stored.index] = self.create(size)
        elif address not in self._held or self._held[address].storage is not Storage.STATE:
            self._place(address, self.create(size))
        return self.read(stored)

    def alias(self, view: StoredTensor, base: Tensor) -> None:
        if view.type.size != base.size:
            raise DamagedFileError("a view differs in size from its base")
        self._unplanned[view.index] = base.buffer

    def create(
        self, size: int, storage: Storage = Storage.TEMPORARY, data: bytes | None = None
    ) -> Buffer:
        return Buffer(next(self._shared.indices), size, storage, data)

    def check_state(self) -> None:
        """Memory that anything else uses is not state, but a read of bytes that nothing defines."""
        any_end = state_end = 0
        for start, end, storage in sorted(self._history, key=lambda entry: entry[0]):
            if start < (any_end if storage is Storage.STATE else state_end):
                raise _overlap_error()
            any_end = max(any_end, end)
            if storage is Storage.STATE:
                state_end = end

    def _find(self, stored: StoredTensor) -> Buffer:
        size, address = stored.type.size, stored.planned
        if stored.index in self._unplanned:
            return self._unplanned[stored.index]
        if not size:
            return self._constant(0, 0)
        if address is not None:
            if address not in self._held:
                state = self.create(size, Storage.STATE, self._first_value(address))
                if address >> POOL_SHIFT == SHARED_POOL:
                    state = self._shared.state.setdefault((address, size), state)
                self._place(address, state)
            return self._held[address]
        if stored.position is not None:
            return self._constant(stored.position, size)
        if not stored.name:
            raise DamagedFileError("an operator reads a tensor that nothing defines")
        # A named mutable buffer that the exporter left for the application to allocate.
        state = self.create(size, Storage.STATE)
        self._unplanned[stored.index] = self._shared.state.setdefault((stored.name, size), state)
        return self._unplanned[stored.index]

    def _constant(self, position: int, size: int) -> Buffer:
        if (position, size) not in self._constants:
            data = self._file.copy(position, size)
            self._constants[position, size] = self.create(size, Storage.CONSTANT, data)
        return self._constants[position, size]

    def _first_value(self, address: int) -> bytes | None:
        stored = self._first_values.get(address)
        if stored is None or stored.position is None:
            return None
        return self._file.copy(stored.position, stored.type.size)

    def _place(self, address: int, buffer: Buffer) -> None:
        end = address + buffer.size
        if buffer.data is not None and len(buffer.data) != buffer.size:
            raise _overlap_error()
        first = bisect.bisect_left(self._addresses, address)
        if first:
            before = self._addresses[first - 1]
            first -= before + self._held[before].size > address
        last = bisect.bisect_left(self._addresses, end)
        for overwritten in self._addresses[first:last]:
            del self._held[overwritten]
        self._addresses[first:last] = [address]
        self._held[address] = buffer
        self._history.append((address, end, buffer.storage))
