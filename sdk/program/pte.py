"""The container of a .pte file: its methods, values and stored data (ExecuTorch's program.fbs)."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import TypeAlias

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError, Flatbuffer, Table
from armsdk.program.tensor_types import TensorType, tensor_type

SHARED_POOL = 2  # Where ExecuTorch's share_mutable_buffers puts the state of all methods.
POOL_SHIFT = 65  # A planned address has its pool above its offset.


class ProgramField(IntEnum):
    METHODS = 1
    INLINE_CONSTANTS = 2
    INLINE_DELEGATES = 3
    SEGMENTS = 4
    CONSTANT_SEGMENT = 5
    MUTABLE_SEGMENTS = 6
    NAMED_DATA = 7


class MethodField(IntEnum):
    NAME = 0
    CONTAINERS = 1
    VALUES = 2
    INPUTS = 3
    OUTPUTS = 4
    CHAINS = 5
    OPERATORS = 6
    DELEGATES = 7
    POOL_SIZES = 8


class TensorField(IntEnum):
    SCALAR_TYPE = 0
    STORAGE_OFFSET = 1
    SIZES = 2
    DIM_ORDER = 3
    DATA_INDEX = 5
    ALLOCATION = 6
    DYNAMISM = 8
    EXTRA = 9


class ValueKind(IntEnum):
    NULL = 1
    INT = 2
    BOOL = 3
    DOUBLE = 4
    TENSOR = 5
    STRING = 6
    INT_LIST = 7
    DOUBLE_LIST = 8
    BOOL_LIST = 9
    TENSOR_LIST = 10
    OPTIONAL_TENSOR_LIST = 11


class InstructionKind(IntEnum):
    KERNEL = 1
    DELEGATE = 2
    MOVE = 3
    JUMP = 4
    FREE = 5


@dataclass(frozen=True)
class StoredTensor:
    """A tensor as the file describes it."""

    index: int  # Among the method's values.
    type: TensorType
    planned: int | None  # Its address in the file's own memory plan, with the pool in the top bits.
    position: int | None  # Where in the file its constant or first value is.
    name: str


StoredValue: TypeAlias = "StoredTensor | int | float | bool | str | tuple[StoredValue, ...] | None"


def dynamic_shapes_error(detail: str) -> InputError:
    return InputError(
        f"The model has dynamic shapes ({detail}), and armsdk sizes every buffer at build time. "
        "Export it without dynamic_shapes and without operators whose size depends on the data."
    )


class PteFile:
    def __init__(self, data: bytes) -> None:
        self.bytes = Flatbuffer(data, b"ET12", ".pte")
        self._root = self.bytes.root
        has_header = data[8:12] == b"eh00"
        self._segment_base = self.bytes.integer("Q", 24) if has_header else None
        self.methods = {
            table.text(MethodField.NAME): table for table in self._root.tables(ProgramField.METHODS)
        }
        self._offsets: dict[int | None, tuple[int, tuple[int, ...]]] = {}
        self._named: dict[str, bytes] = {}

    def delegate_span(self, delegate: Table) -> tuple[int, int]:
        reference = delegate.table(1)
        if reference is None:
            raise DamagedFileError("a delegate has no data")
        in_segment, index = reference.integer(0, "b"), reference.integer(1, "I")
        if in_segment:
            return self._segment(index)
        return self._root.tables(ProgramField.INLINE_DELEGATES)[index].span(0)

    def named_data(self, key: str) -> bytes:
        if key not in self._named:
            self._named[key] = self.bytes.copy(*self._named_span(key))
        return self._named[key]

    def tensor(self, index: int, table: Table) -> StoredTensor:
        kind = tensor_type(
            table.integer(TensorField.SCALAR_TYPE, "b"),
            table.numbers(TensorField.SIZES, "i"),
            table.numbers(TensorField.DIM_ORDER, "B"),
        )
        if table.integer(TensorField.DYNAMISM, "b"):
            raise dynamic_shapes_error(f"a tensor can be smaller than {kind.shape}")
        if table.integer(TensorField.STORAGE_OFFSET, "i"):
            raise DamagedFileError("a tensor has a storage offset")

        planned = None
        if allocation := table.table(TensorField.ALLOCATION):
            pool, low, high = (allocation.integer(field, "I") for field in range(3))
            planned = pool << POOL_SHIFT | high << 32 | low

        extra = table.table(TensorField.EXTRA)
        name = extra.text(1) if extra else ""
        data_index = table.integer(TensorField.DATA_INDEX, "I")
        if extra and extra.integer(2, "b"):
            span = self._named_span(name)
        elif data_index and planned is not None:
            span = self._subsegment(extra.integer(0, "Q") if extra else 0, data_index)
        elif data_index:
            span = self._constant_span(data_index)
        else:
            return StoredTensor(index, kind, planned, None, name)
        if span[1] < kind.size:
            raise DamagedFileError(f"a constant of shape {kind.shape} is cut short")
        return StoredTensor(index, kind, planned, span[0], name)

    @cached_property
    def _named_segments(self) -> dict[str, int]:
        entries = self._root.tables(ProgramField.NAMED_DATA)
        return {entry.text(0): entry.integer(1, "I") for entry in entries}

    def _named_span(self, key: str) -> tuple[int, int]:
        if key not in self._named_segments:
            raise InputError(
                f"The model keeps {key[:200]!r} in an external data file (.ptd), which armsdk does "
                "not read. Export it without external constants or block placements."
            )
        return self._segment(self._named_segments[key])

    def _constant_span(self, index: int) -> tuple[int, int]:
        inline = self._root.tables(ProgramField.INLINE_CONSTANTS)
        return inline[index].span(0) if len(inline) else self._subsegment(None, index)

    def _subsegment(self, mutable_segment: int | None, index: int) -> tuple[int, int]:
        """Find an entry of a segment of first values, or with None, of the constant segment."""
        if mutable_segment not in self._offsets:
            if mutable_segment is None:
                table = self._root.table(ProgramField.CONSTANT_SEGMENT)
            else:
                table = self._root.tables(ProgramField.MUTABLE_SEGMENTS)[mutable_segment]
            if table is None:
                raise DamagedFileError("it has no constant data")
            self._offsets[mutable_segment] = table.integer(0, "I"), table.numbers(1, "Q")
        segment, offsets = self._offsets[mutable_segment]
        if index >= len(offsets):
            raise DamagedFileError(f"it refers to constant {index} of {len(offsets)}")
        start, size = self._segment(segment)
        return start + offsets[index], size - offsets[index]

    def _segment(self, index: int) -> tuple[int, int]:
        segment = self._root.tables(ProgramField.SEGMENTS)[index]
        offset, size = segment.integer(0, "Q"), segment.integer(1, "Q")
        if not size:
            return 0, 0
        if self._segment_base is None:
            raise DamagedFileError("it has segments, but no header that says where")
        self.bytes.check(self._segment_base + offset, size)
        return self._segment_base + offset, size


class ValueTable:
    """The values of one method, which its instructions refer to by index."""

    def __init__(self, file: PteFile, method: Table) -> None:
        self._file = file
        self._tables = method.tables(MethodField.VALUES)
        self.tensors: dict[int, StoredTensor] = {}
        for index, value in enumerate(self._tables):
            kind, member = value.union(0)
            if kind == ValueKind.TENSOR:
                self.tensors[index] = file.tensor(index, member)

    def __getitem__(self, index: int) -> StoredValue:
        if index in self.tensors:
            return self.tensors[index]
        kind, member = self._tables[index].union(0)
        match kind:
            case ValueKind.NULL:
                return None
            case ValueKind.INT:
                return member.integer(0, "q")
            case ValueKind.BOOL:
                return bool(member.integer(0, "B"))
            case ValueKind.DOUBLE:
                return member.double(0)
            case ValueKind.STRING:
                return member.text(0)
            case ValueKind.INT_LIST:
                return tuple(map(self._integer, member.numbers(0, "q")))
            case ValueKind.DOUBLE_LIST:
                return member.numbers(0, "d")
            case ValueKind.BOOL_LIST:
                return member.numbers(0, "?")
            case ValueKind.TENSOR_LIST:
                return tuple(map(self.tensor, member.numbers(0, "i")))
            case ValueKind.OPTIONAL_TENSOR_LIST:
                return tuple(map(self._optional_tensor, member.numbers(0, "i")))
        raise DamagedFileError(f"value {index} is of unknown kind {kind}")

    def tensor(self, index: int) -> StoredTensor:
        if index not in self.tensors:
            raise DamagedFileError(f"value {index} should be a tensor")
        return self.tensors[index]

    def _optional_tensor(self, index: int) -> StoredTensor | None:
        if index == -1 or self._tables[index].union(0)[0] == ValueKind.NULL:
            return None
        return self.tensor(index)

    def _integer(self, index: int) -> int:
        kind, member = self._tables[index].union(0)
        if kind != ValueKind.INT:
            raise DamagedFileError(f"value {index} should be an integer")
        return member.integer(0, "q")
