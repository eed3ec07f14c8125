"""Fits whatever the user gave to a model's inputs or outputs, or says why it does not fit."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from armsdk.data.files import PICKLED_ADVICE, read_tensor_file
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array, Sample

# A tensor file, a tensor, a tuple or dictionary of tensors, or any other iterable of those.
Data: TypeAlias = Any
Role: TypeAlias = Literal["calibration", "inputs", "expected"]


def read_samples(data: Data, specs: Sequence[TensorSpec], role: Role) -> list[Sample]:
    """Give at least one sample, each with exactly the shapes and types of `specs`."""
    origin, data = load_if_file(data, role)
    try:
        samples = _Fitter(specs, role).samples(data)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    if not samples:
        raise InputError(f"{origin} holds no samples. Give at least one.")
    return samples


def load_if_file(data: Data, name: str) -> tuple[str, Data]:
    """Give what to call the data in a message, and the data itself."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data), read_tensor_file(Path(data))
    return f"`{name}`", data


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) or hasattr(value, "detach")


def as_array(tensor: Any) -> Array:
    """Give a NumPy array or a torch tensor as an array."""
    if not is_tensor(tensor):
        raise InputError(f"expected a tensor, but found a {type(tensor).__name__}.")
    if hasattr(tensor, "detach"):
        # NumPy has no bfloat16.
        tensor = tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor
        try:
            return np.asarray(tensor.numpy(force=True))
        except TypeError as error:
            raise InputError(f"expected a plain dense tensor: {error}") from None
    if tensor.dtype == object:
        raise InputError(f"an array {PICKLED_ADVICE}")
    return np.asarray(tensor)


def arrays_by_name(arrays: Mapping[Any, Any], names: Sequence[str]) -> list[Any]:
    """Pick `input_0`, `input_1`..., or else the arrays that np.savez numbers, or the only one."""
    pattern = names[0].removesuffix("0") + r"\d+" if names else ""
    if {key for key in arrays if re.fullmatch(pattern, str(key))} == set(names):
        return [arrays[name] for name in names]
    unnamed = [f"arr_{index}" for index in range(len(names))]
    if set(arrays) == set(unnamed):
        return [arrays[name] for name in unnamed]
    if len(names) == len(arrays) == 1:
        return list(arrays.values())
    found = ", ".join(map(str, list(arrays)[:6])) or "nothing"
    raise InputError(f"it holds {found}. Name the arrays {', '.join(names)}.")


@dataclass(frozen=True)
class _Fitter:
    specs: Sequence[TensorSpec]
    role: Role

    @property
    def names(self) -> list[str]:
        prefix = "output" if self.role == "expected" else "input"
        return [f"{prefix}_{index}" for index in range(len(self.specs))]

    def samples(self, data: Data) -> list[Sample]:
        if is_tensor(data):
            return self._zip([data])
        if isinstance(data, Mapping):
            return self._zip(arrays_by_name(data, self.names))
        if not isinstance(data, Iterable) or isinstance(data, str | bytes):
            raise InputError(f"expected tensors, but found a {type(data).__name__}.")
        items = list(data)
        if len(items) == len(self.specs) and all(map(is_tensor, items)):
            return self._zip(items)
        return [sample for item in items for sample in self._item(item)]

    def _item(self, item: Data) -> list[Sample]:
        """One entry of a list: a sample, or a batch of them."""
        if isinstance(item, tuple | list) and not all(map(is_tensor, item)):
            found = next(type(part).__name__ for part in item if not is_tensor(part))
            raise InputError(f"a sample must hold only tensors, but one holds a {found}.")
        return self._zip(item) if isinstance(item, tuple | list) else self.samples(item)

    def _zip(self, tensors: Sequence[Any]) -> list[Sample]:
        if len(tensors) != len(self.specs):
            raise InputError(
                f"a sample has {len(tensors)} tensors, but the model has {len(self.specs)}: "
                f"{', '.join(self.names)}. Leave out labels and anything else."
            )
        columns = [
            self._convert(_stack(as_array(tensor), spec, name), spec, name)
            for tensor, spec, name in zip(tensors, self.specs, self.names, strict=True)
        ]
        if len({len(column) for column in columns}) > 1:
            counts = (f"{n} has {len(c)}" for n, c in zip(self.names, columns, strict=True))
            raise InputError(f"the numbers of samples differ: {', '.join(counts)}.")
        return [tuple(column[row, ...] for column in columns) for row in range(len(columns[0]))]

    def _convert(self, array: Array, spec: TensorSpec, name: str) -> Array:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {array.dtype}, but the model has {spec.dtype}.")
        if spec.dtype.kind == "f" and array.dtype.kind != "f":
            raise InputError(
                f"{name} holds {array.dtype.name} values, but the model has floats there. Convert "
                "them to float as in training: for pixels, divide by 255 and normalize."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            converted = np.array(array, spec.dtype, order="C")
        if spec.dtype.kind != "f":
            if not np.array_equal(converted, array):
                raise InputError(f"{name} holds values that are not {spec.dtype}, as it must.")
        elif self.role == "calibration" and not np.isfinite(converted).all():
            raise InputError(
                f"{name} holds NaN or infinity, from which no range can be calibrated. "
                "Remove those samples."
            )
        elif self.role == "inputs" and np.isnan(converted).any():
            raise InputError(f"{name} holds NaN, which has no quantized value. Replace it.")
        return converted


def _sample_count(shape: tuple[int, ...], wanted: tuple[int, ...]) -> int | None:
    for form in (wanted, wanted[1:]) if wanted[:1] == (1,) else (wanted,):
        if shape == form:
            return 1
        if shape and shape[1:] == form:
            return shape[0]
    return None


def _stack(array: Array, spec: TensorSpec, name: str) -> Array:
    """Give the array with a sample axis in front of the tensor's own shape."""
    count = 0 if array.shape[:1] == (0,) else _sample_count(array.shape, spec.shape)
    if count is not None:
        return array.reshape(count, *spec.shape)
    problem = f"{name} has shape {array.shape}, but the model has {spec.shape}"
    if len(spec.shape) == 4:
        batch, channels, height, width = spec.shape
        if _sample_count(array.shape, (batch, height, width, channels)) is not None:
            raise InputError(
                f"{problem}. The data looks like NHWC and the model is NCHW: move the channel "
                "axis with np.moveaxis(data, -1, -3)."
            )
    raise InputError(f"{problem}. Give that shape, or one more leading axis for many samples.")
