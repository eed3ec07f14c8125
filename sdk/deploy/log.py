"""The record of one connection: frames, stray text, and what tools printed."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from armsdk.errors import InputError


class DeviceLog:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._start = time.monotonic()

    def note(self, text: str) -> None:
        if not self._file.closed:  # As it may be when a connection is collected unclosed.
            self._file.write(f"[{time.monotonic() - self._start:8.3f}] {text}\n")


@contextlib.contextmanager
def open_log(path: Path) -> Iterator[DeviceLog]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"Cannot write the log {path}: {error.strerror}.") from None
    with file:
        yield DeviceLog(file)
