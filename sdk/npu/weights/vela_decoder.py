"""Vela's weight decoder. It exits on a damaged stream, so this runs only in a worker process."""

import contextlib
import resource
from array import array

from ethosu import mlw_codec

_BASE_MEMORY = 1 << 30
_MEMORY_PER_WEIGHT = 64  # The decoder returns a list of Python integers.


def decode(stream: bytes, count: int) -> bytes:
    """The weights as int16, cut short after one more than the `count` that are expected."""
    # A damaged stream can announce vast runs of zeros. macOS refuses this limit.
    with contextlib.suppress(ValueError):
        _, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
        limit = _BASE_MEMORY + _MEMORY_PER_WEIGHT * count
        resource.setrlimit(resource.RLIMIT_AS, (limit, hard_limit))
    try:
        weights = mlw_codec.decode(bytearray(stream))
        del weights[count + 1 :]
        return array("h", weights).tobytes()
    except MemoryError:
        raise SystemExit from None
