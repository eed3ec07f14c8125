"""Names between text and the file system, which differ where the locale is not UTF-8."""

import os
from collections.abc import Sequence


def as_text(name: str | os.PathLike[str]) -> str:
    """A name from the file system, fit for JSON. Bytes that the locale lacks are read as UTF-8."""
    return os.fspath(name).encode(errors="surrogateescape").decode(errors="replace")


def as_file_name(text: str) -> str:
    """A name that the file system takes in any locale."""
    return os.fsdecode(text.encode())


def some_of(names: Sequence[str]) -> str:
    """For a message."""
    return as_text(", ".join(names[:12])) + "..." * (len(names) > 12)
