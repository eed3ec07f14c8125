"""Vela's raw output (`--output-format raw`), read without unpickling anything."""

import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from armsdk.errors import InputError
from armsdk.program.payload import read_payload
from armsdk.program.stream import (
    CONSTANTS_REGION,
    FAST_SCRATCH_REGION,
    SCRATCH_REGION,
    Stream,
    StreamTensor,
)
from armsdk.support.sizes import format_size

MAX_BYTES = 1 << 30  # For each array in the file, and for each scratch region.

_Archive = np.lib.npyio.NpzFile
# What zipfile and NumPy raise for a damaged archive.
_DAMAGE = (
    ValueError,
    EOFError,
    MemoryError,
    RuntimeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_vela_npz(path: str | Path) -> Stream:
    """Read a compiled network. Raises InputError if the file is not one."""
    try:
        # NumPy's stubs ask for a text file.
        with (
            Path(path).open("rb") as file,
            _Archive(cast(Any, file), allow_pickle=False) as archive,
        ):
            stream = _read_stream(archive)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not Vela's raw output: {error}. Make one with `vela --output-format raw`."
        ) from error
    read_payload(stream.payload)
    return stream


def _read_stream(archive: _Archive) -> Stream:
    if "variable_offset" in archive and _counts(archive, "variable_offset", rank=1):
        raise InputError("The network keeps state in variable tensors, which is not supported.")
    scratch_size = _size(archive, "scratch_size")
    fast_scratch_size = _size(archive, "scratch_fast_size")
    # Without a memory of its own, the fast scratch is only another name for the scratch.
    if "scratch_fast_region" in archive and _size(archive, "scratch_fast_region") == SCRATCH_REGION:
        scratch_size, fast_scratch_size = max(scratch_size, fast_scratch_size), 0

    constants = _field(archive, "weight_data").tobytes()
    sizes = {
        CONSTANTS_REGION: len(constants),
        SCRATCH_REGION: scratch_size,
        FAST_SCRATCH_REGION: fast_scratch_size,
    }
    return Stream(
        payload=_field(archive, "cmd_data").tobytes(),
        constants=constants,
        scratch_size=scratch_size,
        fast_scratch_size=fast_scratch_size,
        inputs=_tensors(archive, "input", sizes),
        outputs=_tensors(archive, "output", sizes),
    )


def _tensors(archive: _Archive, kind: str, sizes: dict[int, int]) -> tuple[StreamTensor, ...]:
    shapes = _counts(archive, f"{kind}_shape", rank=2)
    regions, offsets, item_sizes = (
        _counts(archive, f"{kind}_{name}", rank=1) for name in ("region", "offset", "elem_size")
    )
    if not len(shapes) == len(regions) == len(offsets) == len(item_sizes):
        raise ValueError(f"its {kind} fields differ in length")
    tensors = tuple(map(StreamTensor, regions, offsets, map(tuple, shapes), item_sizes))
    for index, tensor in enumerate(tensors):
        if tensor.offset + tensor.size > sizes.get(tensor.region, 0):
            raise ValueError(f"{kind} {index} lies outside region {tensor.region}")
    return tensors


def _size(archive: _Archive, name: str) -> int:
    size: int = _counts(archive, name, rank=0)
    if size > MAX_BYTES:
        raise ValueError(f"its {name} is above the limit of {format_size(MAX_BYTES)}")
    return size


def _counts(archive: _Archive, name: str, rank: int) -> Any:
    """A field of non-negative integers, as nested lists."""
    array = _field(archive, name)
    if rank and array.shape[:1] == (0,):
        return []
    if array.ndim != rank or array.dtype.kind not in "iu" or (array < 0).any():
        raise ValueError(f"its {name} is not a rank-{rank} array of non-negative integers")
    return array.tolist()


def _field(archive: _Archive, name: str) -> NDArray[Any]:
    if archive.zip is None or f"{name}.npy" not in archive.zip.namelist():
        raise ValueError(f"it has no field {name}")
    if archive.zip.getinfo(f"{name}.npy").file_size > MAX_BYTES:
        raise ValueError(f"its {name} is above the limit of {format_size(MAX_BYTES)}")
    return np.asarray(archive[name])
