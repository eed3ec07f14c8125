"""A FlatBuffers reader for files that may be damaged. The official one checks no bounds."""

import struct
from collections.abc import Iterator
from typing import Any

from armsdk.errors import InputError
from armsdk.support.sizes import format_size

MAX_FILE_SIZE = 256 << 20
MAX_LIST_LENGTH = 200_000


class DamagedFileError(InputError):
    """The file breaks the rules of its format."""

    def __init__(self, detail: str) -> None:
        super().__init__(f"The model file is damaged: {detail}. Export or copy it again.")


class Flatbuffer:
    """The bytes of a file, read only through checked accessors."""

    def __init__(self, data: bytes, identifier: bytes, kind: str) -> None:
        if len(data) > MAX_FILE_SIZE:
            raise InputError(
                f"The model file takes {format_size(len(data))}, "
                f"and the limit is {format_size(MAX_FILE_SIZE)}."
            )
        if data[4:8] != identifier:
            raise InputError(
                f"The model file is not a {kind} that armsdk can read: its identifier is "
                f"{data[4:8]!r} where {identifier!r} belongs."
            )
        self._data = data
        # Offsets can share their targets, so a small file can describe an enormous tree.
        self._bytes_left = 2 * len(data) + (1 << 20)
        self._items_left = min(4 * len(data), 20 * MAX_LIST_LENGTH) + 10_000

    @property
    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def check(self, position: int, size: int) -> None:
        if position < 0 or position + size > len(self._data):
            raise DamagedFileError(
                f"it refers to {size} bytes at offset {position}, and has {len(self._data)}"
            )

    def unpack(self, code: str, position: int, count: int = 1) -> tuple[Any, ...]:
        self.check(position, struct.calcsize(code) * count)
        self._items_left -= count
        if self._items_left < 0:
            raise InputError("The model file is damaged, or has too many operators to read.")
        return struct.unpack_from(f"<{count}{code}", self._data, position)

    def integer(self, code: str, position: int) -> int:
        return int(self.unpack(code, position)[0])

    def follow(self, position: int) -> int:
        return position + self.integer("I", position)

    def copy(self, position: int, size: int) -> bytes:
        self.check(position, size)
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise DamagedFileError("its parts overlap")
        return self._data[position : position + size]


class Table:
    """One table. Fields go by their number in the schema; an absent one is zero or empty."""

    def __init__(self, file: Flatbuffer, position: int) -> None:
        self._file = file
        self._position = position
        self._vtable = position - file.integer("i", position)
        self._vtable_size = file.integer("H", self._vtable)

    def integer(self, field: int, code: str) -> int:
        position = self._find(field)
        return self._file.integer(code, position) if position else 0

    def double(self, field: int) -> float:
        position = self._find(field)
        return float(self._file.unpack("d", position)[0]) if position else 0.0

    def table(self, field: int) -> "Table | None":
        position = self._find(field)
        return Table(self._file, self._file.follow(position)) if position else None

    def union(self, field: int) -> tuple[int, "Table"]:
        """A union takes two fields: the number of its member, then the member."""
        member = self.table(field + 1)
        if member is None:
            raise DamagedFileError("a value or instruction is empty")
        return self.integer(field, "B"), member

    def span(self, field: int) -> tuple[int, int]:
        """The position of a vector's first item, and the number of items."""
        position = self._find(field)
        if not position:
            return 0, 0
        start = self._file.follow(position)
        return start + 4, self._file.integer("I", start)

    def blob(self, field: int) -> bytes:
        return self._file.copy(*self.span(field))

    def text(self, field: int) -> str:
        return self.blob(field).decode(errors="replace")

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        return self._file.unpack(code, *self._list(field))

    def tables(self, field: int) -> "Tables":
        return Tables(self._file, *self._list(field))

    def _list(self, field: int) -> tuple[int, int]:
        start, count = self.span(field)
        if count > MAX_LIST_LENGTH:
            raise DamagedFileError(f"a list has {count} items, and the limit is {MAX_LIST_LENGTH}")
        return start, count

    def _find(self, field: int) -> int:
        entry = 4 + 2 * field
        if entry + 2 > self._vtable_size:
            return 0
        offset = self._file.integer("H", self._vtable + entry)
        return self._position + offset if offset else 0


class Tables:
    """A vector of tables, each opened when it is asked for."""

    def __init__(self, file: Flatbuffer, start: int, count: int) -> None:
        file.check(start, 4 * count)
        self._file = file
        self._start = start
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Table]:
        return (self[index] for index in range(self._count))

    def __getitem__(self, index: int) -> Table:
        if not 0 <= index < self._count:
            raise DamagedFileError(f"it refers to item {index} of a list of {self._count}")
        return Table(self._file, self._file.follow(self._start + 4 * index))
