"""Fits tensors to a model's inputs or outputs, or says why they do not fit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from armsdk.data.files import PICKLED_ADVICE
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec, nearest_codes
from armsdk.program.plan import Array, Sample

Role: TypeAlias = Literal["calibration", "inputs", "expected"]

_LOUDEST = 2  # Resampling overshoots a little.


class ShapeError(InputError):
    """A tensor has another shape than the model's."""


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
class Fitter:
    specs: Sequence[TensorSpec]
    role: Role
    has_state: bool = False  # Only then may an array have an axis of recordings.
    is_sound: bool = False  # Then its last axis may be a whole recording.

    @property
    def names(self) -> list[str]:
        prefix = "output" if self.role == "expected" else "input"
        return [f"{prefix}_{index}" for index in range(len(self.specs))]

    @property
    def stored_specs(self) -> list[TensorSpec]:
        """An expected value may lie beyond the codes that the model can give."""
        return [
            replace(spec, dtype=np.dtype(np.int32))
            if spec.quantization and self.role == "expected"
            else spec
            for spec in self.specs
        ]

    def fits(self, tensors: Sequence[Any]) -> bool:
        try:
            self.fit(tensors)
        except InputError:
            return False
        return True

    def fit(self, tensors: Sequence[Any]) -> tuple[list[Sample], int | None]:
        """Give the samples in one array for each tensor, and the length of any recordings."""
        if len(tensors) != len(self.specs):
            raise InputError(
                f"a sample has {len(tensors)} tensors, but the model has {len(self.specs)}: "
                f"{', '.join(self.names)}."
            )
        columns, axes = [], []
        for tensor, spec, name in zip(tensors, self.stored_specs, self.names, strict=True):
            array = _in_steps(as_array(tensor), spec) if self.is_sound else as_array(tensor)
            axes.append(self._leading_axes(array.shape, spec.shape, name))
            stacked = array.reshape(int(np.prod(axes[-1])), *spec.shape)
            columns.append(self._convert(stacked, spec, name))
        if len(set(axes)) > 1:
            counts = (
                f"{name} has {' x '.join(map(str, leading))}"
                for name, leading in zip(self.names, axes, strict=True)
            )
            raise InputError(f"the numbers of samples differ: {', '.join(counts)}.")
        samples = [tuple(column[row, ...] for column in columns) for row in range(len(columns[0]))]
        return samples, axes[0][1] if len(axes[0]) == 2 else None

    def _leading_axes(
        self, shape: tuple[int, ...], wanted: tuple[int, ...], name: str
    ) -> tuple[int, ...]:
        count = 0 if shape[:1] == (0,) else sample_count(shape, wanted)
        if count is not None:
            return (count,)
        if self.has_state and shape and (steps := sample_count(shape[1:], wanted)):
            return shape[0], steps
        problem = f"{name} has shape {shape}, but the model has {wanted}"
        if len(wanted) == 4:
            batch, channels, height, width = wanted
            if sample_count(shape, (batch, height, width, channels)) is not None:
                raise ShapeError(
                    f"{problem}. The data looks like NHWC and the model is NCHW: move the channel "
                    "axis with np.moveaxis(data, -1, -3)."
                )
        more = ", or two for recordings and their steps" if self.has_state else ""
        raise ShapeError(
            f"{problem}. Give that shape, or one more leading axis for many samples{more}."
        )

    def _convert(self, array: Array, spec: TensorSpec, name: str) -> Array:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {array.dtype}, but the model has {spec.dtype}.")
        if spec.quantization and array.dtype.kind == "f":
            reals = self._convert(array, TensorSpec(spec.shape, np.dtype(np.float64)), name)
            array = nearest_codes(reals, spec.quantization, saturate=self.role != "expected")
        if spec.dtype.kind == "f" and array.dtype.kind != "f":
            raise InputError(
                f"{name} holds {array.dtype.name} values, but the model has floats there. Convert "
                "them to float as in training: for pixels, divide by 255 and normalize."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            converted = np.asarray(array, spec.dtype, order="C")
        if spec.dtype.kind != "f":
            if not np.array_equal(converted, array):
                raise InputError(f"{name} holds values that are not {spec.dtype}, as it must.")
        elif self.role == "calibration" and not (
            np.isfinite(converted).all() or _is_mask(converted)
        ):
            raise InputError(
                f"{name} holds NaN or infinity, from which no range can be calibrated. "
                "Remove those samples."
            )
        elif self.role == "inputs" and np.isnan(converted).any():
            raise InputError(f"{name} holds NaN, which has no quantized value. Replace it.")
        return converted


def _in_steps(sound: Array, spec: TensorSpec) -> Array:
    """Floats reach from -1 to 1. Silence fills the last step."""
    step, sizes = spec.shape[-1], [size for size in sound.shape[:-1] if size > 1]
    if sound.dtype.kind == "f":
        if not np.abs(sound).max(initial=0) <= _LOUDEST:
            raise InputError(f"sound reaches from -1 to 1, and this to {np.abs(sound).max():.3g}.")
        sound = np.rint(sound.astype(np.float64) * 32768).clip(-32768, 32767).astype(np.int16)
    if sound.ndim == 0 or sound.shape[-1] == step or len(sizes) > 1:
        return sound
    if sound.shape[-1] < step:
        raise ShapeError(f"a recording has {sound.shape[-1]} samples, but one step takes {step}.")
    rows = np.pad(sound.reshape(-1, sound.shape[-1]), [(0, 0), (0, -sound.shape[-1] % step)])
    return rows.reshape(len(rows), -1, *spec.shape)


def sample_count(shape: tuple[int, ...], wanted: tuple[int, ...]) -> int | None:
    """How many tensors of shape `wanted` an array holds. A batch axis of 1 may be left out."""
    for form in (wanted, wanted[1:]) if wanted[:1] == (1,) else (wanted,):
        if shape == form:
            return 1
        if shape and shape[1:] == form:
            return shape[0]
    return None


def _is_mask(array: Array) -> bool:
    """An additive attention mask, which lowering makes finite."""
    return bool(np.isin(array, (0, -np.inf)).all())
