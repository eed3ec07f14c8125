"""How a TOSA file stores constants, and the attributes of each kind of operator."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import flatbuffers
import numpy as np
from tosa.Attribute import Attribute

from armsdk.program.plan import Array
from armsdk.tosa.graph import DType, Operator

_TABLE_NAMES = {name.lower(): name for name in vars(Attribute)}
_CLAMP_BOUNDS = ("min_val", "max_val")  # Stored as the bytes of one element.
_DEFAULTS = {"nan_mode": 1}  # PROPAGATE; the schema's own default is invalid.


def decode_elements(data: Array, dtype: DType, count: int) -> Array:
    """Read `count` elements from an array of bytes."""
    if dtype is DType.INT4:
        signed = data.view(np.int8)
        nibbles: Array = np.stack([signed << 4, signed], axis=1).ravel() >> 4
        return nibbles[:count]
    if dtype is DType.INT48:
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = data[: count * 6].reshape(count, 6)
        return wide.view(np.int64).ravel() >> 16
    return data[: count * dtype.numpy.itemsize].view(dtype.numpy)


def encode_elements(elements: Array, dtype: DType) -> bytes:
    flat = np.ascontiguousarray(elements, dtype.numpy).ravel()
    if dtype is DType.INT4:
        nibbles = np.pad(flat, (0, flat.size % 2)).view(np.uint8) & 15
        flat = nibbles[::2] | nibbles[1::2] << 4
    elif dtype is DType.INT48:
        flat = flat.view(np.uint8).reshape(-1, 8)[:, :6]
    return flat.tobytes() + bytes(-flat.nbytes % 8)


@dataclass(frozen=True)
class _Field:
    read: Callable[[Any], Any]
    add: Callable[[Any, Any], None]
    is_vector: bool


@dataclass(frozen=True)
class _Schema:
    code: int
    module: Any
    reader: Any
    fields: Mapping[str, _Field]


@cache
def _schema(kind: str) -> _Schema:
    """Find the fields of an operator's attribute table in the code generated from the schema."""
    table = _TABLE_NAMES[f"{kind.replace('_', '').lower()}attribute"]
    module = import_module(f"tosa.{table}")
    reader = getattr(module, table)
    fields = {}
    for function, add in vars(module).items():
        if match := re.fullmatch(f"{table}Add(.+)", function):
            vector = getattr(reader, f"{match[1]}AsNumpy", None)
            name = re.sub("(?<!^)([A-Z])", r"_\1", match[1]).lower()
            fields[name] = _Field(vector or getattr(reader, match[1]), add, vector is not None)
    return _Schema(getattr(Attribute, table), module, reader, fields)


def decode_attributes(kind: str, table: Any, dtype: DType) -> dict[str, Any]:
    if table is None:
        return {}
    schema = _schema(kind)
    reader = schema.reader()
    reader.Init(table.Bytes, table.Pos)
    attributes = {}
    for name, field in schema.fields.items():
        value = field.read(reader)
        if name in _CLAMP_BOUNDS:
            value = decode_elements(value, dtype, 1).item()
        elif field.is_vector:
            value = tuple(value.tolist()) if isinstance(value, np.ndarray) else ()
        attributes[name] = value.decode() if isinstance(value, bytes) else value
    return attributes


def encode_attributes(builder: flatbuffers.Builder, operator: Operator) -> tuple[int, int]:
    """Write an operator's attribute table, and give the table's type and offset."""
    schema = _schema(operator.kind)
    defaults = {name: value for name, value in _DEFAULTS.items() if name in schema.fields}
    stored = []
    for name, value in sorted({**defaults, **operator.attributes}.items()):
        field = schema.fields[name]
        if name in _CLAMP_BOUNDS:
            value = builder.CreateByteVector(encode_elements(value, operator.output.dtype))
        elif field.is_vector:
            value = builder.CreateNumpyVector(np.array(value, np.int32))
        elif isinstance(value, str):
            value = builder.CreateString(value)
        stored.append((field, value))
    schema.module.Start(builder)
    for field, value in stored:
        field.add(builder, value)
    return schema.code, schema.module.End(builder)
