"""Reads a board file, and those that it extends, into a checked Board."""

import functools
import itertools
import os
from pathlib import Path
from typing import Any

from armsdk.boards.board import Board
from armsdk.errors import InputError
from armsdk.spec.npu import Family
from armsdk.support.names import as_text
from armsdk.support.resources import BOARDS_DIR
from armsdk.support.sizes import parse_size
from armsdk.support.spelling import unknown_name
from armsdk.support.toml_files import TomlTable, convert_table, read_toml

BOARD_FORMAT = 1

_MOST_BASES = 32
_PATH_KEYS = (
    ("npu", "vela_config"),
    ("sources", "startup"),
    ("sources", "uart"),
    ("zephyr", "overlays"),
    ("zephyr", "configs"),
)


def builtin_board_names() -> list[str]:
    return sorted(path.stem for path in BOARDS_DIR.glob("*.toml"))


def load_board(board: str | os.PathLike[str]) -> Board:
    """Load a built-in board by name, or any board by the path of its TOML file."""
    path = _locate(os.fspath(board), Path())
    table = _read_with_bases(path, ())
    try:
        loaded = convert_table(table, Board)
        _check(loaded)
    except InputError as error:
        raise InputError(
            f"{_file_that_sets(str(error).partition(':')[0], path)}: {error}"
        ) from None
    return loaded


def board_files(board: str | os.PathLike[str]) -> list[Path]:
    """The TOML file of a board that loads, and those that it extends."""
    files = [_locate(os.fspath(board), Path()).absolute()]
    while base := read_toml(files[-1]).get("extends"):
        files.append(_locate(str(base), files[-1].parent))
    return files


def _file_that_sets(key: str, path: Path) -> Path:
    """The user's file, `path` or one that it extends, that a key's value came from."""
    *tables, name = key.split(".")
    for file in board_files(path):
        if name in functools.reduce(_subtable, tables, read_toml(file)):
            return path if file == path.absolute() or file.parent == BOARDS_DIR else file
    return path


def _locate(board: str, folder: Path) -> Path:
    if board.lower().endswith(".toml"):
        return folder / Path(board).expanduser()
    if board.lower() not in builtin_board_names():
        raise unknown_name("board", board, [*builtin_board_names(), "a .toml file"])
    return BOARDS_DIR / f"{board.lower()}.toml"


def _locate_base(base: str, folder: Path) -> Path:
    try:
        path = _locate(base, folder)
    except InputError as error:
        raise InputError(f"extends: {error}") from None
    if not path.is_file():
        raise InputError(f"extends: there is no file {path}.")
    return path


def _read_with_bases(path: Path, extended_by: tuple[Path, ...]) -> TomlTable:
    if path.resolve() in extended_by:
        raise InputError(f"{path}: extends: the file extends itself.")
    if len(extended_by) > _MOST_BASES:
        raise InputError(f"{extended_by[0]} extends more than {_MOST_BASES} files, the limit.")
    table = read_toml(path)
    try:
        version = table.pop("format", BOARD_FORMAT)
        if version is True or version != BOARD_FORMAT:
            raise InputError(f"format: this armsdk reads format {BOARD_FORMAT}, not {version!r}.")
        table.setdefault("name", as_text(path.stem))
        _resolve_sizes(table)
        _resolve_paths(table, path.parent)
        base = table.pop("extends", None)
        base_path = None if base is None else _locate_base(str(base), path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if base_path is None:
        return table
    inherited = _read_with_bases(base_path, (*extended_by, path.resolve()))
    for key in "description", "status":  # They speak of that board alone.
        inherited.pop(key, None)
    return _merge(inherited, table)


def _merge(base: TomlTable, changes: TomlTable) -> TomlTable:
    """Tables merge key by key, and a table set to false is dropped."""
    merged = dict(base)
    for key, value in changes.items():
        if not isinstance(base.get(key), dict):
            merged[key] = value
        elif value is False:
            del merged[key]
        else:
            merged[key] = _merge(base[key], value) if isinstance(value, dict) else value
    return merged


def _subtable(table: TomlTable, key: str) -> TomlTable:
    """A value of the wrong type is left for the schema to report."""
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def _resolve_sizes(table: TomlTable) -> None:
    memories = _subtable(table, "memory")
    keys = itertools.product(memories, ("start", "size", "npu_start"))
    places = [(f"memory.{name}", _subtable(memories, name), key) for name, key in keys]
    sizes = _subtable(_subtable(table, "zephyr"), "sizes")
    for path, holder, key in [*places, *(("zephyr.sizes", sizes, name) for name in sizes)]:
        if isinstance(holder.get(key), str):
            try:
                holder[key] = parse_size(holder[key])
            except InputError as error:
                raise InputError(f"{path}.{key}: {error}") from None


def _resolve_paths(table: TomlTable, folder: Path) -> None:
    def resolve(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [resolve(key, item) for item in value]
        if not isinstance(value, str):
            return value
        if not (folder / value).is_file():
            raise InputError(f"{key}: there is no file {folder / value}.")
        return str((folder / value).resolve())

    for section, key in _PATH_KEYS:
        settings = _subtable(table, section)
        if key in settings:
            settings[key] = resolve(f"{section}.{key}", settings[key])


def _check(board: Board) -> None:
    """Check what types alone cannot: that the tables agree with each other."""
    _check_memories(board)
    _check_addresses(board)
    _check_runners(board)
    if board.npu.burst_bytes == 256 and board.npu.name.family is Family.U55:
        raise InputError("npu.burst_bytes: the Ethos-U55's bursts are at most 128 bytes.")
    if not board.memory_modes:
        raise InputError(f"npu.memory_modes: none of them works with {board.npu.name} here.")


def _check_memories(board: Board) -> None:
    by_address = sorted(board.memory.items(), key=lambda item: item[1].start)
    for (name, memory), (next_name, next_memory) in itertools.pairwise(by_address):
        if memory.end > next_memory.start:
            raise InputError(f"memory.{name}: it overlaps memory.{next_name}.")
    for name, memory in board.memory.items():
        if max(memory.start, memory.npu_start or 0) + memory.size > 1 << 32:
            raise InputError(f"memory.{name}.size: the memory ends beyond 4 GiB.")
    for role in board.placement.__struct_fields__:
        name = getattr(board.placement, role)
        if name not in board.memory:
            raise InputError(f"placement.{role}: {unknown_name('memory', name, board.memory)}")
        if role in ("data", "sram") and not board.memory[name].writable:
            raise InputError(f"placement.{role}: memory.{name} is not writable.")
        if role in ("sram", "external") and board.memory[name].npu_port is None:
            raise InputError(f"placement.{role}: memory.{name} has no npu_port.")


def _check_addresses(board: Board) -> None:
    bases = {"npu.base": board.npu.base} | ({"uart.base": board.uart.base} if board.uart else {})
    for key, base in bases.items():
        if base % 4:
            raise InputError(f"{key}: {base:#x} is not a multiple of 4.")
        if name := board.memory_at(base):
            raise InputError(f"{key}: {base:#x} is inside memory.{name}.")
    if board.uart is None:
        return
    # The CPU ignores the low bits of the table's address, up to a power of two that covers it.
    table_size = 4 * (16 + 1 + max(board.npu.irq, board.uart.rx_irq))
    alignment = max(128, 1 << (table_size - 1).bit_length())
    if board.memory[board.placement.vectors].start % alignment:
        raise InputError(
            f"placement.vectors: memory.{board.placement.vectors} must start at a multiple of "
            f"{alignment}."
        )


def _check_runners(board: Board) -> None:
    for runner, settings in ("fvp", board.fvp), ("mps", board.mps):
        if runner in board.runners and settings is None:
            raise InputError(f"runners: {runner!r} needs an [{runner}] table.")
    if "west" in board.runners and board.zephyr is None:
        raise InputError("runners: 'west' needs a [zephyr] table.")
    without_uart = ("sim", "west", "attach") if board.zephyr else ("sim",)
    for runner in board.runners if board.is_profile else ():
        if runner not in without_uart:
            raise InputError(f"runners: {runner!r} needs a [uart] table.")
    for parameter in board.fvp.parameters if board.fvp else ():
        if "=" not in parameter:
            raise InputError(f"fvp.parameters: write {parameter!r} as NAME=VALUE.")
    if board.mps is None:
        return
    folder = Path(board.mps.images_dir)
    if folder.is_absolute() or ".." in folder.parts:
        raise InputError("mps.images_dir: give a relative path that stays inside the drive.")
    for key in "load_addresses", "image_ports":
        for name in getattr(board.mps, key):
            if name not in board.memory:
                raise InputError(f"mps.{key}: {unknown_name('memory', name, board.memory)}")
