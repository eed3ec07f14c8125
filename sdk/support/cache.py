"""The folder in which results are kept by content hash, and its entries."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from armsdk.support.output_files import write_whole

MAX_CACHE_BYTES = 2 << 30
_CHECKSUM_BYTES = 32


def cache_dir() -> Path:
    return Path(os.environ.get("ARMSDK_CACHE_DIR") or user_cache_path("armsdk")) / "results"


def read_entry(entry: Path) -> bytes | None:
    """None if it is absent or damaged."""
    try:
        stored = entry.read_bytes()
        os.utime(entry)
    except OSError:
        return None
    checksum, body = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return body if hashlib.sha256(body).digest() == checksum else None


def write_entry(entry: Path, body: bytes) -> None:
    write_whole(entry, hashlib.sha256(body).digest() + body)


def prune() -> None:
    """Drop the entries that were used longest ago."""
    with suppress(FileNotFoundError):  # Another process is pruning.
        entries = [(path.stat(), path) for path in cache_dir().glob("*.entry")]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MAX_CACHE_BYTES:
                path.unlink()
