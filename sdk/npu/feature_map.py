"""The inputs and the output of an operation: their types, tiles and memory layouts."""

from collections.abc import Iterator
from enum import Enum
from typing import Any, Literal

import numpy as np

from armsdk.npu.bits import Array, Shape, decode, field, signed
from armsdk.npu.errors import ParseError, UnwrittenReadError, not_modelled
from armsdk.npu.machine import Machine
from armsdk.npu.memory import Pattern
from armsdk.spec.npu import Family

MapRole = Literal["ifm", "ifm2", "ofm"]

BRICK = 16  # Channels that the NHCWB16 layout keeps together.
_IS_BRICKED = {0: False, 1: True}
_TYPES = [[np.dtype(f"<{kind}{size}") for size in (1, 2, 4, 8)] for kind in "ui"]

Piece = tuple[tuple[slice, slice, slice], Pattern]


class MapStorage(Enum):
    TILES = 0
    THREE_TILES = 1
    CHAINED = 2  # An on-chip buffer between two operations.
    NONE = 3  # An input is the scalar register; an output is dropped.


class FeatureMap:
    """A feature map as the registers describe it now."""

    def __init__(self, machine: Machine, role: MapRole) -> None:
        self._machine = machine
        self._role = role
        self.precision = self._register("precision")
        size_code = field(self.precision, 1 if role == "ofm" else 2, 2)
        self.dtype: np.dtype[Any] = _TYPES[self.precision & 1][size_code]
        self.bits = 8 * self.dtype.itemsize
        self.storage = MapStorage.TILES
        if machine.family is Family.U85:
            self.storage = MapStorage(field(self.precision, 14, 2))
        elif self.bits == 64:
            raise not_modelled("64-bit feature maps on the Ethos-U55 and U65")
        if self.storage is MapStorage.THREE_TILES:
            raise not_modelled("feature maps in 3x1 tiles")

    @property
    def is_bricked(self) -> bool:
        return decode(_IS_BRICKED, field(self.precision, 6, 2), "feature map layout")

    @property
    def zero_point(self) -> int:
        return self.typed(self._register("zero_point"))

    @property
    def magnitude(self) -> int:
        """The most that a value can differ from the zero point."""
        limits = np.iinfo(self.dtype)
        return max(limits.max - self.zero_point, self.zero_point - limits.min)

    def typed(self, register_value: int) -> int:
        """Read a 16-bit register that is signed exactly when this feature map is."""
        return signed(register_value, 16) if self.dtype.kind == "i" else register_value

    def read(self, shape: Shape, dtype: type[np.number[Any]] = np.int64) -> Array:
        """The values minus the zero point. A scalar comes back with the shape (1, 1, 1)."""
        self._machine.reserve(shape)
        if self.storage is MapStorage.TILES:
            raw = self._load(shape)
        elif self.storage is MapStorage.CHAINED:
            raw = self._chained(shape)
        else:
            raw = np.full((1, 1, 1), self._machine.registers["scalar"]).astype(self.dtype)
        values = raw.astype(dtype)
        if zero_point := self.zero_point:
            values -= zero_point
        return values

    def read_broadcast(self, shape: Shape, flags: int) -> Array:
        """Read one position along each axis whose flag is set: height, width, channels."""
        height, width, depth = (1 if field(flags, axis) else shape[axis] for axis in range(3))
        return self.read((height, width, depth))

    def write(self, values: Array) -> None:
        """Store values, keeping the low bits of those that do not fit."""
        values = values.astype(self.dtype)
        if self.storage is MapStorage.CHAINED:
            self._machine.chain_buffers[self._register("region")] = values
        elif self.storage is MapStorage.TILES:
            port = self._machine.port(self._role + "_region")
            height, width, depth = values.shape
            for where, pattern in self.pieces((height, width, depth)):
                port.write(pattern, values[where].reshape(pattern.shape))

    def _load(self, shape: Shape) -> Array:
        port = self._machine.port(self._role + "_region")
        raw = np.empty(shape, self.dtype)
        for where, pattern in self.pieces(shape):
            raw[where].reshape(pattern.shape)[...] = port.read(pattern)
        return raw

    def _chained(self, shape: Shape) -> Array:
        number = self._register("region")
        raw = self._machine.chain_buffers.get(number)
        if raw is None:
            raise UnwrittenReadError(f"The stream reads chain buffer {number}, which nothing wrote")
        if raw.shape != shape or raw.itemsize != self.dtype.itemsize:
            raise not_modelled(
                f"a chain buffer written as {raw.dtype}{list(raw.shape)} "
                f"and read as {self.dtype}{list(shape)}"
            )
        return raw.view(self.dtype)

    def pieces(self, shape: Shape) -> Iterator[Piece]:
        """Split the map into parts that are each one strided array: [y, x, group, channel]."""
        machine, size = self._machine, self.dtype.itemsize
        stride_y = machine.stride(self._role + "_stride_y")
        stride_x = machine.stride(self._role + "_stride_x")
        depth = shape[2]
        if self.is_bricked:
            stride_c = machine.stride(self._role + "_stride_c")
            if stride_x != BRICK * size and shape[1] > 1:
                raise not_modelled("the NHCWB16 layout with gaps between columns")
            bricks, rest = divmod(depth, BRICK)
            groups = [(0, 0, bricks, BRICK), (depth - rest, bricks * stride_c, 1, rest)]
        else:
            stride_c = 0
            groups = [(0, 0, 1, depth)]

        strides = (stride_y, stride_x, stride_c, size)
        for rows, columns, base in self._tiles(shape[0], shape[1]):
            if (base | stride_y | stride_x | stride_c) % size:
                raise ParseError(f"The {self._role.upper()} is not aligned to its element size")
            for first, offset, count, channels in groups:
                sizes = (rows.stop - rows.start, columns.stop - columns.start, count, channels)
                if count * channels:
                    where = rows, columns, slice(first, first + count * channels)
                    yield where, Pattern(base + offset, sizes, strides, self.dtype)

    def _tiles(self, height: int, width: int) -> Iterator[tuple[slice, slice, int]]:
        """Rows, columns and address of each tile in use: 0 and 2 on the left, 1 and 3 beside."""
        split_x = min(width, self._register("width0_m1") + 1)
        for side, (left, right) in enumerate([(0, split_x), (split_x, width)]):
            if left == right:
                continue
            split_y = min(height, self._register(f"height{side}_m1") + 1)
            for tile, top, bottom in (side, 0, split_y), (side + 2, split_y, height):
                if top < bottom:
                    base = self._machine.address(f"{self._role}_base{tile}")
                    yield slice(top, bottom), slice(left, right), base

    def _register(self, name: str) -> int:
        return self._machine.registers[f"{self._role}_{name}"]
