"""Content hashes for cache keys."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np


def digest(*parts: Any) -> str:
    """Hash plain data, structures and arrays by value."""
    encoded = msgspec.msgpack.encode(parts, enc_hook=_describe, order="deterministic")
    return hashlib.sha256(encoded).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    raise NotImplementedError(f"no digest for a {type(value).__name__}")
