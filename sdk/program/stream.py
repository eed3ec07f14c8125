"""What Vela compiles a graph to: a driver payload, constants and a memory map."""

import math
from dataclasses import dataclass

CONSTANTS_REGION = 0
SCRATCH_REGION = 1
FAST_SCRATCH_REGION = 2
STATE_REGION = 3  # Only in firmware, and only for a stream without resident weights.

Span = tuple[int, int]  # A start and a size, in bytes.


@dataclass(frozen=True)
class StreamTensor:
    """Where one dense input or output sits in the NPU's memory."""

    region: int
    offset: int
    shape: tuple[int, ...]
    item_size: int

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.item_size


@dataclass(frozen=True)
class Stream:
    """One job for the NPU."""

    payload: bytes  # Starts with COP1; holds the configuration and the command words.
    constants: bytes
    scratch_size: int
    fast_scratch_size: int  # 0 unless the fast scratch is a memory of its own (Dedicated_Sram).
    inputs: tuple[StreamTensor, ...]
    outputs: tuple[StreamTensor, ...]
    resident: tuple[Span, ...] = ()  # The constants that firmware keeps in SRAM; see resident.py.

    @property
    def state_size(self) -> int:
        """The bytes of STATE_REGION that it reaches."""
        return max((x.offset + x.size for x in self.inputs if x.region == STATE_REGION), default=0)
