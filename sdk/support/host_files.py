"""Tells a full disk and a loop of links from the failures that they are easily taken for."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armsdk.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_NEARLY_FULL = 1 << 20  # A tool deletes the file that it could not finish, which frees a little.


def full_disk(folder: object) -> InputError:
    return InputError(
        f"The disk is full, so armsdk cannot write {folder}. Make room, and try again."
    )


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _NEARLY_FULL


@contextmanager
def reporting_file_faults() -> Iterator[None]:
    """Any path that the user gives can lead to these, wherever it is first used."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise full_disk(error.filename or "its files") from None
        if error.errno in (errno.ELOOP, errno.ENAMETOOLONG):
            raise InputError(f"Cannot use {str(error.filename)[:300]}: {error.strerror}.") from None
        raise
    except RuntimeError as error:
        if str(error).startswith("Symlink loop"):  # As Path.resolve says it.
            raise InputError(f"{error}. Mend or remove that link.") from None
        raise
