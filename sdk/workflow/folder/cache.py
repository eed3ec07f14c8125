"""A store of results by content hash, safe for several processes to share."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock
from platformdirs import user_cache_path

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.program.lowered import Lowered
from armsdk.support.digest import digest, file_digest
from armsdk.support.output_files import write_whole
from armsdk.support.resources import PACKAGE_DIR
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.request import Request

MAX_CACHE_BYTES = 2 << 30
TOOL_PACKAGES = ("torch", "torchao", "executorch", "ethos-u-vela", "tosa-tools", "numpy")

_CHECKSUM_BYTES = 32
T = TypeVar("T")


def cache_dir() -> Path:
    return Path(os.environ.get("ARMSDK_CACHE_DIR") or user_cache_path("armsdk")) / "results"


def cached_lowering(
    content: object, request: Request, workspace: Workspace, lower: Callable[[], Lowered]
) -> Lowered:
    """`content` is all that decides the result, but for the board and the tools."""
    message = f"Reusing the lowered {request.model_name}: same weights, data and options"
    key = content, _board_key(request.board)
    return cached(key, Lowered, lower, on_reuse=lambda: workspace.progress(message))


def cached(
    key: object,
    kind: type[T],
    compute: Callable[[], T],
    on_reuse: Callable[[], None] = lambda: None,
) -> T:
    """Give the stored result for `key`, or compute and store it. Others wait meanwhile."""
    entry = cache_dir() / f"{digest(key, kind.__name__, _tools_digest())}.entry"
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
        if result is not None:
            on_reuse()
            return result
        result = compute()
        with suppress(UnicodeEncodeError):  # It names a file that the locale cannot spell.
            body = msgspec.msgpack.encode(result)
            write_whole(entry, hashlib.sha256(body).digest() + body)
            _prune()
        return result


def _board_key(board: Board) -> object:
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
    return msgspec.msgpack.decode(body, type=kind)


def _prune() -> None:
    """Drop the entries that were used longest ago."""
    with suppress(FileNotFoundError):  # Another process is pruning.
        entries = [(path.stat(), path) for path in cache_dir().glob("*.entry")]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MAX_CACHE_BYTES:
                path.unlink()
