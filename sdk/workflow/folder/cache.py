"""Reuses results by their content hash, and is safe for several processes to share."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.program.lowered import Lowered
from armsdk.support.cache import cache_dir, prune, read_entry, write_entry
from armsdk.support.digest import digest, file_digest
from armsdk.support.resources import PACKAGE_DIR
from armsdk.workflow.folder.workspace import Workspace
from armsdk.workflow.request import Request

TOOL_PACKAGES = ("torch", "torchao", "executorch", "ethos-u-vela", "tosa-tools", "numpy")

T = TypeVar("T")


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
        if (body := read_entry(entry)) is not None:
            on_reuse()
            return msgspec.msgpack.decode(body, type=kind)
        result = compute()
        with suppress(UnicodeEncodeError):  # It names a file that the locale cannot spell.
            write_entry(entry, msgspec.msgpack.encode(result))
            prune()
        return result


def _board_key(board: Board) -> object:
    """A board as part of a key: its settings, and the content of its Vela configuration."""
    return board, board.npu.vela_config and file_digest(Path(board.npu.vela_config))


@cache
def _tools_digest() -> str:
    """Covers armsdk's own source, so that an editable install never serves a stale result."""
    sources = [file_digest(path) for path in sorted(PACKAGE_DIR.rglob("*.py"))]
    return digest(sources, [version(package) for package in TOOL_PACKAGES])
