"""Fetches the weights of the current operation."""

import math
from typing import Protocol

from armsdk.npu.bits import Array
from armsdk.npu.errors import WeightError
from armsdk.npu.mac import Weights
from armsdk.npu.machine import Machine
from armsdk.npu.weights.cache import WeightCache
from armsdk.npu.window import Kernel

_MOST_WEIGHTS_PER_BYTE = 256  # More than the longest runs of zeros can pack.

_cache = WeightCache(max_bytes=1 << 30)  # A job with more decodes all of its weights each time.


class WeightOrder(Protocol):
    """Everything that decides where each weight of a stream belongs."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def input_depth(self) -> int: ...

    @property
    def output_depth(self) -> int: ...

    def unpack(self, streams: tuple[bytes, ...]) -> Array:
        """Give [kernel y, kernel x, input channel, output channel]."""


def load_weights(machine: Machine, order: WeightOrder, stream_count: int) -> Weights:
    streams = tuple(machine.read_buffer("weight", number) for number in range(stream_count))
    shape = (*order.kernel.size, order.input_depth, order.output_depth)
    if math.prod(shape) > _MOST_WEIGHTS_PER_BYTE * sum(map(len, streams)):
        raise WeightError(f"The weight stream is too short for a kernel of {list(shape)}")
    machine.reserve(shape)
    return _cache.get(order, streams, lambda: Weights.of(order.unpack(streams).copy()))
