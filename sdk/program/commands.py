"""What can be read from command words without running them."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from armsdk.spec.npu import Family

_TWO_WORDS = 1 << 14
_BRICK = 16  # Channels that the NHCWB16 layout keeps together.
_U85_TRANSPOSES = {1: (1, 0, 2), 2: (0, 2, 1), 3: (1, 2, 0), 6: (2, 0, 1), 7: (2, 1, 0)}

# Convolution, depthwise, pooling, elementwise and resize: the commands that write a feature map.
KERNEL_OPERATIONS = frozenset({0x02, 0x03, 0x05, 0x06, 0x07})
_DMA = 0x10
_U85_INDEXED = 1 << 11  # In the region register of either side of a transfer.


class Register(IntEnum):
    """Sizes are stored minus one. Where there are several, the others have the next codes."""

    OFM_WIDTH = 0x111
    OFM_HEIGHT = 0x112
    OFM_DEPTH = 0x113
    OFM_PRECISION = 0x114
    OFM_TILE_WIDTH = 0x11A
    OFM_TILE_HEIGHTS = 0x11B
    OFM_REGION = 0x11F
    DMA_SOURCE_REGION = 0x130
    DMA_TARGET_REGION = 0x131
    DMA_ROWS = 0x132
    DMA_PLANES = 0x133
    OFM_BASES = _TWO_WORDS + 0x10
    OFM_STRIDE_X = _TWO_WORDS + 0x14
    OFM_STRIDE_Y = _TWO_WORDS + 0x15
    OFM_STRIDE_C = _TWO_WORDS + 0x16
    OFM_SCALE = _TWO_WORDS + 0x24
    DMA_TARGET = _TWO_WORDS + 0x31
    DMA_LENGTH = _TWO_WORDS + 0x32
    U65_DMA_SKIPS = _TWO_WORDS + 0x33
    U85_DMA_TARGET_STRIDES = _TWO_WORDS + 0x35


class Command(NamedTuple):
    code: int
    value: int  # With two words, the first one's parameter lies above the second word.

    def to_bytes(self) -> bytes:
        if self.code & _TWO_WORDS:
            return struct.pack("<HHI", self.code, *divmod(self.value, 1 << 32))
        return struct.pack("<HH", self.code, self.value)


def read_commands(commands: bytes) -> Iterator[Command]:
    words = (word for (word,) in struct.iter_unpack("<I", commands))
    for word in words:
        parameter, code = divmod(word, 1 << 16)
        yield Command(code, parameter << 32 | next(words, 0) if code & _TWO_WORDS else parameter)


def has_indexed_transfer(commands: bytes, family: Family) -> bool:
    """Whether the commands gather or scatter."""
    sides = Register.DMA_SOURCE_REGION, Register.DMA_TARGET_REGION
    return family is Family.U85 and any(
        code in sides and value & _U85_INDEXED for code, value in read_commands(commands)
    )


def written_bytes(commands: bytes, family: Family, region: int) -> int:
    """How far into a region the commands write. Scratch is never read beyond that."""
    registers: dict[int, int] = defaultdict(int)
    end = 0
    for code, value in read_commands(commands):
        if code in KERNEL_OPERATIONS:
            # An Ethos-U85 numbers its on-chip buffers in the same register.
            on_chip = family is Family.U85 and registers[Register.OFM_PRECISION] >> 15
            if registers[Register.OFM_REGION] == region and not on_chip:
                end = max(end, *_tile_ends(registers, family))
        elif code == _DMA:
            if registers[Register.DMA_TARGET_REGION] & 0x107 == region:  # Bit 8 is on-chip memory.
                end = max(end, _transfer_end(registers, family))
        else:
            registers[code] = value
    return end


def _tile_ends(registers: Mapping[int, int], family: Family) -> Iterator[int]:
    precision = registers[Register.OFM_PRECISION]
    sizes = [
        registers[size] + 1
        for size in (Register.OFM_HEIGHT, Register.OFM_WIDTH, Register.OFM_DEPTH)
    ]
    axes = _U85_TRANSPOSES.get(precision >> 11 & 7) if family is Family.U85 else None
    height, width, depth = (sizes[axis] for axis in axes or range(3))
    item_size = 1 << (precision >> 1 & 3)
    pixel = depth * item_size
    if precision >> 6 & 1:
        pixel = (depth - 1) // _BRICK * registers[Register.OFM_STRIDE_C] + _BRICK * item_size

    left = min(width, registers[Register.OFM_TILE_WIDTH] + 1)
    for side, columns in enumerate((left, width - left)):
        top = min(height, registers[Register.OFM_TILE_HEIGHTS + side] + 1)
        for tile, rows in (side, top), (side + 2, height - top):
            if rows and columns:
                last_row = (rows - 1) * registers[Register.OFM_STRIDE_Y]
                last_column = (columns - 1) * registers[Register.OFM_STRIDE_X]
                yield registers[Register.OFM_BASES + tile] + last_row + last_column + pixel


def _transfer_end(registers: Mapping[int, int], family: Family) -> int:
    size = length = registers[Register.DMA_LENGTH]
    counts = registers[Register.DMA_ROWS], registers[Register.DMA_PLANES]
    mode = registers[Register.DMA_TARGET_REGION] >> 9 & 3
    for axis, count in enumerate(counts):
        if family is Family.U85:
            stride = registers[Register.U85_DMA_TARGET_STRIDES + axis]
        else:
            stride = registers[Register.U65_DMA_SKIPS + axis] + length * (counts[0] if axis else 1)
        size += (count - 1) * stride if axis < mode else 0
    return registers[Register.DMA_TARGET] + size
