"""Converts between the model's tensors and the firmware's own interface."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armsdk.program.plan import Array, Port, Quantization

_TO_NHWC = (0, 2, 3, 1)
_TO_NCHW = (0, 3, 1, 2)


@dataclass(frozen=True)
class TensorSpec:
    """The shape and type of one of the model's inputs or outputs."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantization: Quantization | None = None  # Set if its integers stand for real values.


def model_spec(port: Port) -> TensorSpec:
    """What the model takes or gives where the firmware has this port."""
    shape = port.tensor.shape
    if port.in_codes:
        return TensorSpec(shape, port.tensor.dtype, port.quantization)
    return TensorSpec(
        tuple(shape[axis] for axis in _TO_NCHW) if port.layout == "nhwc" else shape,
        np.dtype(np.float32) if port.quantization else port.tensor.dtype,
    )


def random_tensor(spec: TensorSpec, random: np.random.Generator, strength: float = 1) -> Array:
    """Codes cover this share of their range. Plain integers may be indices, so they are zero."""
    is_float = spec.dtype.kind == "f"
    if grid := spec.quantization:
        codes = random.integers(grid.minimum, grid.maximum, spec.shape, endpoint=True)
        steps = np.rint((codes - grid.zero_point) * strength)
        return np.asarray(steps * grid.scale if is_float else steps + grid.zero_point, spec.dtype)
    values = random.standard_normal(spec.shape) if is_float else np.zeros(spec.shape)
    return np.asarray(values, spec.dtype)


def nearest_codes(reals: Array, grid: Quantization, *, saturate: bool) -> Array:
    """The codes of real values, as int32.

    Inputs saturate. Expected outputs must not, or one beyond the range would match the last code.
    """
    wide = np.iinfo(np.int32)
    low, high = (grid.minimum, grid.maximum) if saturate else (wide.min, wide.max)
    codes = np.rint(reals.astype(np.float64) / grid.scale) + grid.zero_point
    return np.asarray(np.clip(np.nan_to_num(codes, nan=low), low, high), np.int32)


def quantized(reals: Array, grid: Quantization) -> Array:
    """As the firmware does it: a float32 product with the reciprocal, and ties to even."""
    with np.errstate(over="ignore"):
        codes = np.rint(reals.astype(np.float32) * np.float32(1 / grid.scale))
    return np.asarray(
        np.clip(codes.astype(np.float64) + grid.zero_point, grid.minimum, grid.maximum)
    )


def to_device(port: Port, array: Array) -> Array:
    if port.layout == "nhwc":
        array = array.transpose(_TO_NHWC)
    if (grid := port.quantization) and not port.in_codes:
        array = quantized(array, grid)
    return np.asarray(array, port.tensor.dtype)


def from_device(port: Port, array: Array) -> Array:
    if (grid := port.quantization) and not port.in_codes:
        array = (array.astype(np.float32) - np.float32(grid.zero_point)) * np.float32(grid.scale)
    return np.array(array.transpose(_TO_NCHW) if port.layout == "nhwc" else array, order="C")
