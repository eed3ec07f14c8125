"""A store of results by content hash, safe for several processes to share."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from armsdk.boards import Board
from armsdk.data.sample_set import SampleSet
from armsdk.errors import InputError
from armsdk.support.digest import digest, file_digest
from armsdk.support.output_files import write_whole
from armsdk.support.resources import PACKAGE_DIR

MAX_CACHE_BYTES = 2 << 30
TOOL_PACKAGES = ("torch", "torchao", "executorch", "ethos-u-vela", "tosa-tools", "numpy")

_CHECKSUM_BYTES = 32
T = TypeVar("T")


def cache_dir() -> Path:
    return Path(os.environ.get("ARMSDK_CACHE_DIR") or user_cache_path("armsdk")) / "results"


def cached(
    key: Callable[[], object],
    kind: type[T],
    compute: Callable[[], T],
    is_fresh: Callable[[T], bool] = bool,
    is_worth_keeping: Callable[[T], bool] = bool,
) -> T:
    """Give the stored result for `key`, or compute and store it. Others wait meanwhile.

    A result is not stored if its key changed meanwhile, as it does when a file is replaced.
    """

    def place() -> Path:
        return cache_dir() / f"{digest(key(), kind.__name__, _tools_digest())}.entry"

    entry = place()
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(entry.with_suffix(".lock")).acquire()
    except OSError as error:
        raise InputError(
            f"Cannot use the cache in {entry.parent}: {error.strerror}. "
            "Set ARMSDK_CACHE_DIR to a folder that you can write."
        ) from None
    with held:
        result = _read(entry, kind)
        if result is None or not is_fresh(result):
            result = compute()
            if is_worth_keeping(result) and place() == entry:
                with suppress(UnicodeEncodeError):  # It names a file that the locale cannot spell.
                    body = msgspec.msgpack.encode(result, enc_hook=_pack_array)
                    write_whole(entry, hashlib.sha256(body).digest() + body)
                    _prune()
        return result


def board_key(board: Board) -> object:
    """A board as part of a key: its settings, and the content of its Vela configuration."""
    return board, board.npu.vela_config and file_digest(Path(board.npu.vela_config))


@cache
def _tools_digest() -> str:
    """Covers armsdk's own source, so that an editable install never serves a stale result."""
    sources = [file_digest(path) for path in sorted(PACKAGE_DIR.rglob("*.py"))]
    return digest(sources, [version(package) for package in TOOL_PACKAGES])


def _read(entry: Path, kind: type[T]) -> T | None:
    try:
        stored = entry.read_bytes()
        os.utime(entry)
    except OSError:
        return None
    checksum, body = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(body).digest() != checksum:
        return None
    return msgspec.msgpack.decode(body, type=kind, dec_hook=_unpack_array)


def _prune() -> None:
    """Drop the entries that were used longest ago."""
    with suppress(FileNotFoundError):  # Another process is pruning.
        entries = [(path.stat(), path) for path in cache_dir().glob("*.entry")]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MAX_CACHE_BYTES:
                path.unlink()


def _pack_array(array: Any) -> Any:
    if isinstance(array, SampleSet):
        return list(array)
    return array.dtype.str, array.shape, array.tobytes()


def _unpack_array(_: type, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()
