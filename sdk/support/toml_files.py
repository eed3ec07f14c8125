"""Reads users' TOML into typed structures, with errors that name the key."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import inspect

from armsdk.errors import InputError
from armsdk.support.spelling import unknown_name

TomlTable: TypeAlias = dict[str, Any]
T = TypeVar("T")

MAX_TOML_BYTES = 1 << 20
_MOST_DEPTH = 32


def read_toml(path: Path) -> TomlTable:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path} is larger than 1 MiB, the limit for a TOML file.")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        table = None
    if table is None or _is_deeper(table, _MOST_DEPTH):
        raise InputError(f"{path} has lists or tables more than {_MOST_DEPTH} deep, the limit.")
    return table


def _is_deeper(value: object, depth: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(not depth or _is_deeper(item, depth - 1) for item in items)


def convert_table(table: TomlTable, schema: type[T]) -> T:
    """Check a table against a msgspec structure."""
    for mistake in _misspellings(table, inspect.type_info(schema), ()):
        raise InputError(mistake)
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at ")
        key = place.rpartition("$")[2].strip("`.")
        raise InputError(f"{key}: {problem}." if key else f"{problem}.") from None


def _misspellings(value: Any, schema: inspect.Type, keys: tuple[str, ...]) -> Iterator[str]:
    """msgspec rejects these too, but offers no choices and hides the keys of a dictionary."""
    place = ".".join(keys)
    match schema, value:
        case inspect.StructType(), dict():
            fields = {field.encode_name: field.type for field in schema.fields}
            for key, item in value.items():
                if key in fields:
                    yield from _misspellings(item, fields[key], (*keys, key))
                else:
                    yield f"{'.'.join((*keys, key))}: {unknown_name('key', key, fields)}"
        case inspect.DictType(), dict():
            for key, item in value.items():
                yield from _misspellings(item, schema.value_type, (*keys, key))
                if isinstance(schema.value_type, inspect.StructType):
                    try:
                        msgspec.convert(item, schema.value_type.cls)
                    except msgspec.ValidationError as error:
                        problem, _, field = str(error).partition(" - at `$")
                        yield f"{place}.{key}{field.rstrip('`')}: {problem}."
        case inspect.VarTupleType(), list():
            for item in value:
                yield from _misspellings(item, schema.item_type, keys)
        case inspect.UnionType(), _:
            for member in schema.types:
                yield from _misspellings(value, member, keys)
        case inspect.EnumType(), str() if value not in map(str, schema.cls):
            yield f"{place}: {unknown_name('value', value, map(str, schema.cls))}"
        case inspect.LiteralType(), str() if value not in schema.values:
            yield f"{place}: {unknown_name('value', value, map(str, schema.values))}"
