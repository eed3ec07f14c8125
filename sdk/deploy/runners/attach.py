"""Talks to firmware that is already running. The other runners of real boards build on it."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.links import open_port
from armsdk.deploy.settings import BoardSettings
from armsdk.errors import DeviceError


@contextlib.contextmanager
def start(launch: Launch[BoardSettings]) -> Iterator[Started]:
    """Take the board for this process alone, and open its UART."""
    url, wait = launch.settings.port, launch.settings.board_wait
    with (
        _hold_board(url, launch.timeout if wait is None else wait),
        open_port(url, launch.firmware.board.baud) as link,
    ):
        yield Started(link)


@contextlib.contextmanager
def _hold_board(url: str, wait: float) -> Iterator[None]:
    # A board is known by its port, which may have several names or carry options.
    port = url.partition("://")[2].partition("?")[0].lower() or str(Path(url).resolve())
    name = hashlib.sha256(port.encode(errors="replace")).hexdigest()[:16]
    path = platformdirs.user_cache_path("armsdk") / "locks" / f"{name}.lock"
    lock = filelock.FileLock(path, thread_local=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(wait)
    except filelock.Timeout:
        raise DeviceError(
            f"The board at {url} is busy: another armsdk connection still held it after "
            f"{wait:g} s. Use --board-wait to wait longer."
        ) from None
    except OSError as error:
        raise DeviceError(f"Cannot create the board's lock {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


RUNNER = Capabilities(BoardSettings, start, default_timeout=30)
