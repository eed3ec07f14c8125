"""Keeps decoded kernels by their content, since streams reuse the buffers that hold them."""

import threading
from collections import OrderedDict
from typing import Protocol

from armsdk.npu.bits import Array
from armsdk.npu.mac import Weights

MAX_BYTES = 256 << 20
_ENTRY_OVERHEAD = 1024


class WeightOrder(Protocol):
    """Everything that decides where each weight of a stream belongs. Hashable."""

    def unpack(self, streams: tuple[bytes, ...]) -> Array:
        """Give [kernel y, kernel x, input channel, output channel]."""


class WeightCache:
    """Drops the kernels that were used longest ago."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._entries: OrderedDict[object, tuple[Weights, int]] = OrderedDict()
        self.size = 0

    def unpack(self, order: WeightOrder, streams: tuple[bytes, ...]) -> Weights:
        key = order, streams
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]

        weights = Weights.of(order.unpack(streams).copy())
        size = weights.values.nbytes + sum(map(len, streams)) + _ENTRY_OVERHEAD
        with self._lock:
            if key not in self._entries:
                self._entries[key] = weights, size
                self.size += size
            while self.size > self._max_bytes:
                _, (_, freed) = self._entries.popitem(last=False)
                self.size -= freed
        return weights


weight_cache = WeightCache(MAX_BYTES)
