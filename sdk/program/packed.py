"""The format of a packed model, as docs/updates.md gives it. firmware/loader reads it too."""

import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, NamedTuple, Self, TypeAlias

from msgspec import Struct

from armsdk.errors import InputError
from armsdk.program.plan import Quantization
from armsdk.spec.npu import MemoryMode
from armsdk.spec.options import Layout

MAGIC, VERSION = b"ASPK", 1
OFFSET_BITS = 28
MOST_PORTS, MOST_RANK = 32, 8
# By the number in a place's top bits, from 1. Number 0 is the file itself.
AREAS = ("sram_weights", "sram_arena", "sram_state", "external_arena", "external_state")

KernelGroup: TypeAlias = Literal["arithmetic", "curves"]  # Those that a loader can do without.

_HEADER = struct.Struct("<4s19I")
_CHECKED_FROM = 16
PORT = struct.Struct(f"<3Ifi{MOST_RANK}I{MOST_RANK}B")


class StepKernel(IntEnum):
    NPU = 0
    COPY = 1
    QUANTIZE = 2
    DEQUANTIZE = 3
    CAST = 4
    LIMIT = 5
    FORMULA = 16
    FOLD = 17
    PICK = 18
    CURVE = 32
    SOFTMAX = 33
    FAST_SOFTMAX = 34

    @property
    def group(self) -> KernelGroup | None:
        return (
            "curves"
            if self >= StepKernel.CURVE
            else "arithmetic"
            if self >= StepKernel.FORMULA
            else None
        )


_NUMBER_COUNTS = {
    **dict.fromkeys(StepKernel, 1),
    **dict.fromkeys((StepKernel.COPY, StepKernel.CAST), 0),
    **dict.fromkeys(
        (StepKernel.NPU, StepKernel.LIMIT, StepKernel.FOLD, StepKernel.FAST_SOFTMAX), 2
    ),
    **dict.fromkeys((StepKernel.QUANTIZE, StepKernel.DEQUANTIZE), 8),
}


class Header(NamedTuple):
    magic: bytes
    version: int
    size: int
    checksum: int
    config: int
    id: int
    sram_weights_size: int
    sram_arena_size: int
    sram_state_size: int
    external_arena_size: int
    external_state_size: int
    sram_weights: int
    input_count: int
    output_count: int
    reset_step_count: int
    step_count: int
    class_names: int
    class_names_size: int
    for_host: int
    for_host_size: int

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Refuses a file that is not whole."""
        if not data.startswith(MAGIC):
            raise InputError("It is not a packed model. Make one with `armsdk pack`.")
        header = cls(*_HEADER.unpack_from(data.ljust(_HEADER.size)))
        if not _HEADER.size <= header.size <= len(data):
            raise InputError(f"It is cut: it has {len(data):,} bytes. Pack the model again.")
        if zlib.crc32(data[_CHECKED_FROM : header.size]) != header.checksum:
            raise InputError("It is damaged: its checksum is wrong. Pack the model again.")
        if header.version != VERSION:
            raise InputError(
                f"It is in version {header.version} of the packed format, and this armsdk reads "
                f"version {VERSION}. Upgrade armsdk."
            )
        return header

    @property
    def area_sizes(self) -> dict[str, int]:
        return {area: getattr(self, f"{area}_size") for area in AREAS}

    def before(self, body: bytes) -> bytes:
        """The whole file, with its size and checksum."""
        checksum = zlib.crc32(_HEADER.pack(*self)[_CHECKED_FROM:] + body)
        return _HEADER.pack(*self._replace(size=HEADER_SIZE + len(body), checksum=checksum)) + body


HEADER_SIZE = _HEADER.size


class Operand(NamedTuple):
    place: int
    dtype: int  # An armsdk_dtype.
    unit: int  # The bytes at each point of the walk.


class PackedStep(NamedTuple):
    kernel: StepKernel
    operands: tuple[Operand, ...]
    numbers: tuple[int, ...] = ()
    # Each axis is a length, then each operand's stride. Those of `inner` go along a row.
    outer: tuple[tuple[int, ...], ...] = ()
    inner: tuple[tuple[int, ...], ...] = ()

    def to_bytes(self) -> bytes:
        assert len(self.numbers) == _NUMBER_COUNTS[self.kernel]
        head = bytes([self.kernel, len(self.operands), len(self.outer), len(self.inner)])
        parts = (*self.operands, *self.outer, *self.inner, self.numbers)
        words = [number & 0xFFFFFFFF for part in parts for number in part]
        return head + struct.pack(f"<{len(words)}I", *words)


def read_steps(data: bytes, offset: int, count: int) -> Iterator[PackedStep]:
    """Without their axes."""
    for _ in range(count):
        number, operands, outer, inner = struct.unpack_from("4B", data, offset)
        kernel = StepKernel(number)
        length = 3 * operands + (outer + inner) * (operands + 1) + _NUMBER_COUNTS[kernel]
        words = struct.unpack_from(f"<{length}I", data, offset + 4)
        offset += 4 + 4 * length
        listed = tuple(Operand(*words[3 * i : 3 * i + 3]) for i in range(operands))
        yield PackedStep(kernel, listed, words[length - _NUMBER_COUNTS[kernel] :])


class PackedPort(Struct, frozen=True):
    quantization: Quantization | None
    layout: Layout
    in_codes: bool


class StoredRun(Struct, frozen=True):
    """One inference as the integer reference computed it, in the bytes of the device."""

    patterns: tuple[bytes, ...]  # Each is repeated to fill its input. They are made-up values.
    outputs: tuple[bytes, ...]


class ForHost(Struct, frozen=True):
    """What `armsdk deploy` needs beyond the loader, as MessagePack."""

    memory_mode: MemoryMode | None
    ports: tuple[PackedPort, ...]
    cpu_operators: tuple[str, ...]
    trials: tuple[StoredRun, ...]
    scales: tuple[float | None, ...] = ()  # Of the outputs: what one step is.
