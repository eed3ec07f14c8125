"""Writes a file whole or not at all."""

import os
from pathlib import Path

from armsdk.errors import InputError

# Ends an output whose format has no other place for it, so that a later run may replace the file.
SIGNATURE = b"Written by armsdk."


def write_whole(path: Path, data: bytes) -> None:
    """Replace `path` in one step, so that no reader or crash ever sees half of it."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{os.urandom(6).hex()}.part")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
