"""What the user asks to be done to images, sound and tables before the model sees them."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from armsdk.data.tensors import as_array, is_tensor
from armsdk.errors import ArmsdkError, InputError
from armsdk.program.plan import Array
from armsdk.spec.option import Heading, Option, declared_in
from armsdk.spec.stages import Audio, Camera, Detector, read_stage


def _number(value: Any) -> float:
    """Text may be a ratio, such as 1/127.5."""
    if isinstance(value, str):
        numerator, _, denominator = value.partition("/")
        value = Fraction(numerator) / Fraction(denominator or "1")
    if not math.isfinite(value):
        raise ValueError
    return float(value)


def _numbers(value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        parts = value.strip("[]() ").replace(",", " ").split()
    else:
        parts = np.ravel(as_array(value) if is_tensor(value) else value).tolist()
    if not parts:
        raise ValueError
    return tuple(map(_number, parts))


def _scale(value: Any) -> float:
    (scale,) = _nonzero_numbers(value)
    return scale


def _nonzero_numbers(value: Any) -> tuple[float, ...]:
    if not all(numbers := _numbers(value)):
        raise ValueError
    return numbers


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, Sequence) or not all(isinstance(name, str | int) for name in names):
        raise TypeError
    cleaned = tuple(str(name).strip() for name in names)
    if len(set(cleaned)) != len(cleaned) or not cleaned:
        raise ValueError
    return cleaned


def _classes(value: Any) -> tuple[str, ...]:
    names = _names(value)
    if len(names) == 1 and (span := re.fullmatch(r"(\d{1,5})\.\.(\d{1,5})", names[0])):
        names = tuple(map(str, range(int(span[1]), int(span[2]) + 1)))
    if len(names) < 2:
        raise ValueError
    return names


class Preparation(Struct, frozen=True, kw_only=True):
    """A decoded value becomes (value * scale - mean) / std, unless `preprocess` takes it."""

    scale: Annotated[
        float | None,
        Option(
            Heading.DATA,
            "Multiplies decoded values.  [images: 1/255]",
            "NUMBER",
            parse=_scale,
            advice="a number other than 0, such as 1 or 1/255",
        ),
    ] = None
    mean: Annotated[
        tuple[float, ...] | None,
        Option(
            Heading.DATA,
            "Then subtracted: one, or one a channel.",
            "A,B,...",
            parse=_numbers,
            advice="a number, or one for each channel, such as 0.485,0.456,0.406",
        ),
    ] = None
    std: Annotated[
        tuple[float, ...] | None,
        Option(
            Heading.DATA,
            "Then divided by, likewise.",
            "A,B,...",
            parse=_nonzero_numbers,
            advice="a number other than 0, or one for each channel",
        ),
    ] = None
    preprocess: Annotated[
        Callable[[Any], Any] | None, Option(advice="a function", is_code=True)
    ] = None
    sample_rate: Annotated[
        Annotated[int, Meta(gt=0, lt=10**9)] | None,
        Option(
            Heading.DATA, "Refuse WAV files at any other.", "HZ", advice="a whole number of hertz"
        ),
    ] = None
    fit_length: Annotated[
        bool,
        Option(Heading.DATA, "Pad or cut WAV files to the model's length.", advice="true or false"),
    ] = False
    columns: Annotated[
        tuple[str, ...] | None,
        Option(
            Heading.DATA,
            "A CSV file's values, by name or number, in the model's order.",
            "A,B..F",
            parse=_names,
            advice="the name or number of each column once, such as x,y,z or 2..4",
        ),
    ] = None
    label_column: Annotated[
        str | None, Option(Heading.DATA, "A CSV file's labels; or its number.", "NAME", parse=str)
    ] = None
    classes: Annotated[
        tuple[str, ...] | None,
        Option(
            Heading.DATA,
            "The labels' names, in the model's order.",
            "A,B,...",
            parse=_classes,
            advice="the name of each class once, in the model's order, such as no,yes or 1..10",
        ),
    ] = None
    ignore_labels: Annotated[
        bool,
        Option(
            Heading.DATA, "The inputs' folders or labels are not classes.", advice="true or false"
        ),
    ] = False
    audio: Annotated[
        Audio | None,
        Option(
            Heading.STAGES,
            "Take int16 samples, such as mfcc,tensorflow,window=640,hop=320.",
            "FEATURES,...",
            parse=partial(read_stage, Audio, "--audio"),
        ),
    ] = None
    camera: Annotated[
        Camera | None,
        Option(
            Heading.STAGES,
            "Take a camera's frames, such as 320x240,rgb565.",
            "WxH,...",
            parse=partial(read_stage, Camera, "--camera"),
        ),
    ] = None
    detect: Annotated[
        Detector | None,
        Option(
            Heading.STAGES,
            "Give a list of boxes, such as yolov8,threshold=0.4.",
            "HEAD,...",
            parse=partial(read_stage, Detector, "--detect"),
        ),
    ] = None

    def with_defaults(self, names: Mapping[str, Any]) -> "Preparation":
        """Add what a model file defines. It may well use these names for something else."""
        preparation, audio = self, getattr(names.get("audio"), "settings", None)
        if self.audio is None and isinstance(audio, Audio):
            preparation = replace(self, audio=audio)
        for name in ("preprocess", "sample_rate", "classes"):
            if getattr(self, name) is None and name in names:
                with suppress(InputError):
                    value = declared_in(Preparation)[name].read(names[name])
                    preparation = replace(preparation, **{name: value})
        return preparation

    @property
    def normalizes(self) -> bool:
        return (self.scale, self.mean, self.std) != (None, None, None)

    def normalized(self, values: Array, channel_axis: int, scale: float = 1.0) -> Array:
        """`scale` is the default one. `channel_axis` counts from the end."""
        channels = values.shape[channel_axis]

        def along_channels(name: str, numbers: tuple[float, ...]) -> Array:
            if len(numbers) not in (1, channels):
                wanted = "one" if channels == 1 else f"one, or {channels}: one for each channel"
                raise InputError(f"--{name} has {len(numbers)} values. Give {wanted}.")
            return np.reshape(numbers, (-1,) + (1,) * (-1 - channel_axis))

        result = values.astype(np.float64) * (self.scale or scale)
        if self.mean:
            result -= along_channels("mean", self.mean)
        if self.std:
            result /= along_channels("std", self.std)
        return result

    def preprocessed(self, value: Any, described: str) -> list[Array]:
        """Call the user's function on a PIL image, or on an array as a float32 tensor."""
        assert self.preprocess
        if self.normalizes:
            raise InputError(
                "--scale, --mean and --std cannot apply, because `preprocess` takes their place."
            )
        if isinstance(value, np.ndarray):
            import torch

            value = torch.tensor(value, dtype=torch.float32)
        try:
            result = self.preprocess(value)
        except (ArmsdkError, MemoryError):
            raise
        except Exception as error:
            summary = next(iter(str(error).strip().splitlines()), "")
            raise InputError(
                f"`preprocess` failed on {described}: {type(error).__name__}: {summary}"
            ) from error
        tensors = result if isinstance(result, tuple | list) else [result]
        if not all(map(is_tensor, tensors)):
            raise InputError(
                f"`preprocess` gave a {type(result).__name__}. "
                "It must give a tensor for each of the model's inputs."
            )
        return list(map(as_array, tensors))

    def steps(self, scale: float = 1.0) -> list[str]:
        """What is done to the values, in words."""
        if self.preprocess:
            return ["passed through `preprocess`"]
        scale = self.scale or scale
        steps = [] if scale == 1 else [f"scaled by {_as_ratio(scale)}"]
        for words, numbers in (("less mean", self.mean), ("divided by std", self.std)):
            if numbers:
                listed = ", ".join(f"{number:g}" for number in numbers[:4])
                steps.append(f"{words} ({listed}{'...' * (len(numbers) > 4)})")
        return steps


def _as_ratio(scale: float) -> str:
    return f"1/{1 / scale:g}" if 0 < scale < 0.1 else f"{scale:g}"
