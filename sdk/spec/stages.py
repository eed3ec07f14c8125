"""What a user can ask for before a model and after it: a sound or camera front end, and boxes."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta, Struct

from armsdk.errors import InputError
from armsdk.support.spelling import unknown_name

Stage = TypeVar("Stage", bound=Struct)

Style: TypeAlias = Literal["torchaudio", "librosa", "tensorflow", "speech-commands"]
PixelFormat: TypeAlias = Literal["rgb565", "rgb888", "yuv422", "grey"]
HeadKind: TypeAlias = Literal["yolov3", "yolov5", "yolov8", "ssd", "fomo", "yunet", "blazeface"]
Count: TypeAlias = Annotated[int, Meta(ge=1, le=4096)]
_Side: TypeAlias = Annotated[int, Meta(ge=2, le=4096)]
_Hertz: TypeAlias = Annotated[float, Meta(ge=0, le=1e6)]


class Audio(Struct, frozen=True, kw_only=True):
    """What is None follows the style. Lengths are in samples."""

    features: Literal["log-mel", "mfcc"] = "log-mel"
    style: Style = "torchaudio"
    sample_rate: Annotated[int, Meta(ge=1, le=10**6)] = 16000
    fft: Count | None = None
    window: Count | None = None
    hop: Count | None = None
    bands: Count | None = None
    coefficients: Count | None = None
    low: _Hertz | None = None
    high: _Hertz | None = None
    center: bool | None = None
    decibels: bool | None = None
    step: Annotated[int, Meta(ge=1, le=1 << 20)] | None = None  # The samples of one inference.


class Camera(Struct, frozen=True, kw_only=True):
    width: _Side
    height: _Side
    format: PixelFormat = "rgb565"
    fit: Literal["crop", "letterbox", "stretch"] | None = None  # A detector gets a letterbox.
    order: Literal["rgb", "bgr"] = "rgb"  # Of the model's channels.
    swap_bytes: bool = False
    border: Annotated[int, Meta(ge=0, le=255)] = 114


class Detector(Struct, frozen=True, kw_only=True):
    """What is None follows the model's own suppression, if it has one, or else the head."""

    head: HeadKind | None = None
    threshold: Annotated[float, Meta(ge=0, lt=1)] | None = None
    overlap: Annotated[float, Meta(ge=0, le=1)] | None = None
    most: Annotated[int, Meta(ge=1, le=512)] | None = None
    anchors: tuple[Annotated[float, Meta(gt=0, le=1e6)], ...] | None = None
    variances: tuple[float, float] | None = None
    order: Literal["xy", "yx"] | None = None
    background: bool | None = None
    sigmoid: bool | None = None


def read_stage(kind: type[Stage], flag: str, given: Any) -> Stage:
    """From a table, or from text such as "320x240,rgb565,border=0"."""
    given = getattr(given, "settings", given)  # A module that computes the features.
    if isinstance(given, kind):
        return given
    pairs = given.items() if isinstance(given, Mapping) else _pairs(kind, flag, given)
    fields = {}
    for name, value in ((name.replace("-", "_"), value) for name, value in pairs):
        if name not in kind.__struct_fields__:
            raise unknown_name(f"setting of {flag}", name, kind.__struct_fields__)
        fields[name] = _plain(name, value)
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{flag} cannot be {given!r}: {str(error).replace('$.', '')}.") from None


def _plain(name: str, value: Any) -> Any:
    if name not in ("anchors", "variances"):
        return value
    return value.split() if isinstance(value, str) else np.ravel(value).tolist()


def _pairs(kind: type[Struct], flag: str, text: Any) -> list[tuple[str, str]]:
    if not isinstance(text, str):
        raise TypeError
    words = {
        word: name
        for name, hint in get_type_hints(kind).items()
        for choice in (hint, *get_args(hint))
        for word in get_args(choice)
        if isinstance(word, str)
    }
    pairs: list[tuple[str, str]] = []
    for part in filter(None, map(str.strip, text.split(","))):
        name, equals, value = map(str.strip, part.partition("="))
        if equals:
            pairs.append((name.lower(), value.lower()))
        elif size := re.fullmatch(r"(\d+) *[xX\u00d7] *(\d+)", part):
            pairs += [("width", size[1]), ("height", size[2])]
        elif pairs and pairs[-1][0] in ("anchors", "variances") and part[0] in "0123456789.":
            pairs[-1] = pairs[-1][0], f"{pairs[-1][1]} {part}"  # A list, as other tools write it.
        elif (word := part.lower().replace("gray", "grey")) in words:
            pairs.append((words[word], word))
        else:
            raise unknown_name(f"value of {flag}", part, words)
    return pairs
