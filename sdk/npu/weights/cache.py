"""Keeps decoded kernels by their content, since streams reuse the buffers that hold them."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from armsdk.npu.mac import Weights

_ENTRY_OVERHEAD = 1024


class WeightCache:
    """Drops the kernels that were used longest ago."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._entries: OrderedDict[object, tuple[Weights, int]] = OrderedDict()
        self.size = 0

    def get(
        self, order: object, streams: tuple[bytes, ...], unpack: Callable[[], Weights]
    ) -> Weights:
        key = order, streams
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]

        weights = unpack()
        size = weights.values.nbytes + sum(map(len, streams)) + _ENTRY_OVERHEAD
        with self._lock:
            if key not in self._entries:
                self._entries[key] = weights, size
                self.size += size
            while self.size > self._max_bytes:
                _, (_, freed) = self._entries.popitem(last=False)
                self.size -= freed
        return weights
