"""Tensor files: .npy, .npz and .pt. Nothing here runs code from a file."""

import io
import math
import pickle
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from armsdk.errors import InputError
from armsdk.program.plan import Sample
from armsdk.support.host_memory import is_out_of_memory
from armsdk.support.output_files import SIGNATURE, write_whole
from armsdk.support.sizes import format_size

MAX_TENSOR_FILE_BYTES = 2 << 30

PICKLED_ADVICE = (
    "holds Python objects, which armsdk does not unpickle. "
    "Stack the samples into one numeric array and save that."
)

_DAMAGE = (
    EOFError,
    NotImplementedError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_tensor_file(path: Path) -> Any:
    """Give an array, a dictionary of them by name, or whatever nest of tensors a .pt holds."""
    readers = {".npy": _read_numpy, ".npz": _read_numpy, ".pt": _read_torch, ".pth": _read_torch}
    reader = readers.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path} is not a tensor file. Save the data as .npy, .npz or .pt.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        _check_size(path)
        return reader(path)
    except _DAMAGE as error:
        if is_out_of_memory(error):
            raise
        if _is_pickled(error):
            raise InputError(f"{path} {PICKLED_ADVICE}") from None
        raise InputError(
            f"{path} is cut short, damaged or not a {path.suffix.lower()} file. Save it again."
        ) from error


def save_outputs(path: Path, samples: Sequence[Sample]) -> None:
    """Write an .npz with `output_0`, `output_1`..., each with the sample axis first."""
    columns = zip(*samples, strict=True)
    arrays: dict[str, Any] = {f"output_{i}": np.stack(column) for i, column in enumerate(columns)}
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.comment = SIGNATURE
    write_whole(path, archive.getvalue())


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_TENSOR_FILE_BYTES:
        raise InputError(
            f"{path} holds {format_size(size)}; the limit for a tensor file is 2 GiB. "
            "Use fewer samples."
        )


def _read_numpy(path: Path) -> Any:
    # Mapping checks the header against the file's length before anything is allocated.
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return np.array(loaded)
    with loaded:
        return {name: _member(loaded, name) for name in loaded}


def _member(archive: Mapping[str, Any], name: str) -> Any:
    """A pickled array is an error only if it is used: Vela's own files hold some."""
    try:
        return archive[name]
    except ValueError as error:
        if _is_pickled(error):
            return np.empty(0, object)
        raise
    except MemoryError as error:
        if math.prod(getattr(error, "shape", ())) <= MAX_TENSOR_FILE_BYTES:
            raise
    raise ValueError("an array's header claims more than the file holds")


def _is_pickled(error: Exception) -> bool:
    return "object" in str(error).lower()


def _read_torch(path: Path) -> Any:
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is damaged or holds more than tensors, and armsdk does not unpickle other "
            "objects. Save a tensor, or a list of tensors, with torch.save."
        ) from error
