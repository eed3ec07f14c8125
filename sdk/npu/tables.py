"""Look-up tables, which DMA loads into the NPU's own memory."""

from typing import Any

import numpy as np

from armsdk.npu.bits import Values
from armsdk.npu.machine import TABLE_BYTES, Machine
from armsdk.npu.memory import Pattern

FRACTION_BITS = 7


def look_up(machine: Machine, offset: int, entry_type: np.dtype[Any], index: Values) -> Values:
    """Pick from 256 entries."""
    return _read(machine, offset, 256, entry_type)[index]


def read_segments(machine: Machine, offset: int) -> Values:
    """The start of each of 512 straight segments, and the rise over each."""
    return _read(machine, offset, 1024, np.dtype("<i2")).reshape(512, 2).T


def interpolate(machine: Machine, offset: int, index: Values) -> Values:
    """Follow 512 straight segments by a 16-bit index. The result has 7 bits of fraction."""
    base, slope = read_segments(machine, offset)
    segment, fraction = index >> FRACTION_BITS, index & ((1 << FRACTION_BITS) - 1)
    result: Values = (base[segment] << FRACTION_BITS) + slope[segment] * fraction
    return result


def drop_fraction(values: Values) -> Values:
    """Round an interpolated result to 16 bits."""
    rounded = (values + (1 << FRACTION_BITS >> 1)) >> FRACTION_BITS
    return np.clip(rounded, -(1 << 15), (1 << 15) - 1)


def _read(machine: Machine, offset: int, count: int, dtype: np.dtype[Any]) -> Values:
    address = machine.table_memory.data.size - TABLE_BYTES + offset
    pattern = Pattern(address, (count,), (dtype.itemsize,), dtype)
    return machine.table_port.read(pattern).astype(np.int64)
