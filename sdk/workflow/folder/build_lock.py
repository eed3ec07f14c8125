"""Lets one run at a time use a build directory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from armsdk.errors import InputError

LOCK_FILE = ".armsdk.lock"


@contextmanager
def locked(folder: Path, progress: Callable[[str], None]) -> Iterator[bool]:
    """Yields whether it had to wait. The system frees the lock of a run that is killed."""
    lock, waited = FileLock(folder / LOCK_FILE), False
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            progress(f"Waiting for another run that is using {folder}")
            lock.acquire()
            waited = True
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Give another --build-dir."
        ) from None
    try:
        yield waited
    finally:
        lock.release()
