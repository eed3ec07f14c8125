"""The element type, shape and dimension order of a tensor, as .pte and .bpte files hold them."""

import math
from typing import Any, NamedTuple

import numpy as np

from armsdk.errors import InputError
from armsdk.program.flatbuffer import MAX_FILE_SIZE, DamagedFileError
from armsdk.support.sizes import format_size

MAX_RANK = 16
MAX_TENSOR_SIZE = MAX_FILE_SIZE

# Keyed by ExecuTorch's ScalarType codes.
SCALAR_TYPES: dict[int, np.dtype[Any]] = {
    0: np.dtype("uint8"),
    1: np.dtype("int8"),
    2: np.dtype("int16"),
    3: np.dtype("int32"),
    4: np.dtype("int64"),
    5: np.dtype("float16"),
    6: np.dtype("float32"),
    7: np.dtype("float64"),
    9: np.dtype("complex64"),  # Only inside a run that one kernel stands for.
    11: np.dtype("bool"),
    27: np.dtype("uint16"),
}
SCALAR_TYPE_CODES = {dtype: code for code, dtype in SCALAR_TYPES.items()}
_BFLOAT16 = 15
_COMPLEX = (8, 10)


class TensorType(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    dim_order: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def complex_error() -> InputError:
    return _type_error("complex numbers", "Give its real and imaginary parts instead.")


def _type_error(name: str, advice: str) -> InputError:
    return InputError(f"The model has a tensor of {name}, which armsdk cannot run. {advice}")


def tensor_type(code: int, shape: tuple[int, ...], dim_order: tuple[int, ...]) -> TensorType:
    """Check the fields of a stored tensor."""
    if code not in SCALAR_TYPES:
        name = "bfloat16" if code == _BFLOAT16 else f"ScalarType {code}"
        raise complex_error() if code in _COMPLEX else _type_error(name, "Export it in float32.")
    if len(shape) > MAX_RANK:
        raise InputError(f"A tensor has {len(shape)} dimensions, and the limit is {MAX_RANK}.")
    if min(shape, default=0) < 0 or sorted(dim_order) != list(range(len(shape))):
        raise DamagedFileError(f"a tensor has shape {shape} and dimension order {dim_order[:16]}")
    # An empty tensor's other dimensions are bounded too: NumPy and the kernels multiply them.
    if math.prod(filter(None, shape)) * SCALAR_TYPES[code].itemsize > MAX_TENSOR_SIZE:
        raise InputError(
            f"A tensor of shape {shape} is over the limit of {format_size(MAX_TENSOR_SIZE)}."
        )
    return TensorType(SCALAR_TYPES[code], shape, dim_order)
