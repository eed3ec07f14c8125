"""JPEG, PNG and BMP images as a model's input."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from PIL import ExifTags, Image, ImageOps

from armsdk.data.preparation import Preparation
from armsdk.data.tensors import sample_count
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MODE_NAMES = {"L": "grey"}


class _Layout(NamedTuple):
    height: int
    width: int
    channels: int
    channels_last: bool
    shape: tuple[int, ...]  # Of one image, without a batch axis.


def decode_image(path: Path) -> Image.Image:
    try:
        with Image.open(path, formats=["JPEG", "PNG", "BMP"]) as image:
            image.load()
            return image
    except Image.DecompressionBombError as error:
        raise InputError(f"it is too large. {error}") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None)
        raise InputError(
            f"{cause or 'it is cut short, damaged or not a JPEG, PNG or BMP image'}."
        ) from error


class ImageReader:
    def __init__(self, specs: Sequence[TensorSpec], preparation: Preparation) -> None:
        self._specs = specs
        self._preparation = spread_over_codes(preparation, specs[0])
        self._layout = image_layout(specs[0].shape) if len(specs) == 1 else None
        self._mode = _MODES[self._layout.channels] if self._layout else "RGB"
        self._scale = pixel_scale(specs[0])
        self._count = 0
        self._changes: Counter[str] = Counter()

    def tensors(self, image: Image.Image) -> list[Array]:
        if not self._preparation.preprocess:
            return [self.normalized(self.pixels(image))]
        image = self.cleaned(image)
        tensors = self._preparation.preprocessed(image, "it, given as a PIL image")
        if self._layout and tensors and not self._fits(tensors[0]):
            # The function leaves the size to armsdk.
            resized = self._resized(image, self._layout)
            tensors = self._preparation.preprocessed(resized, "it, given as a PIL image")
        return tensors

    def pixels(self, image: Image.Image) -> Array:
        """8-bit values in the model's size and layout."""
        if self._layout is None:
            shapes = " and ".join(str(spec.shape) for spec in self._specs)
            raise InputError(
                f"the model takes {shapes}, which is not one image of 1, 3 or 4 channels. "
                "Define `preprocess` in the model file, to make its input from an image."
            )
        pixels = np.atleast_3d(np.asarray(self._resized(self.cleaned(image), self._layout)))
        pixels = pixels if self._layout.channels_last else pixels.transpose(2, 0, 1)
        return np.reshape(pixels, self._layout.shape)

    def normalized(self, pixels: Array) -> Array:
        assert self._layout
        axis = -1 if self._layout.channels_last else -3
        with_channels = pixels[np.newaxis] if pixels.ndim == 2 else pixels
        return self._preparation.normalized(with_channels, axis, self._scale).reshape(pixels.shape)

    def cleaned(self, image: Image.Image) -> Image.Image:
        """Upright, with 8 bits and the model's channels."""
        self._count += 1
        if image.getexif().get(ExifTags.Base.Orientation) in range(2, 9):
            self._changes["turned upright by EXIF"] += 1
            image = ImageOps.exif_transpose(image)
        if image.mode.startswith("I"):  # Pillow's own conversion would clip these at 255.
            self._changes["reduced from 16 to 8 bits"] += 1
            image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            self._changes["stripped of alpha"] += self._mode != "RGBA"
            image = image.convert("RGBA")
        elif image.mode != self._mode:
            self._changes[f"converted to {_MODE_NAMES.get(self._mode, self._mode)}"] += 1
        return image.convert(self._mode)

    def steps(self) -> list[str]:
        """What was done, in words."""
        steps = [
            change if count == self._count else f"{count} {change}"
            for change, count in self._changes.items()
            if count
        ]
        if self._layout and not self._preparation.preprocess:
            order = "NHWC" if self._layout.channels_last else "NCHW"
            steps.append(f"{_MODE_NAMES.get(self._mode, self._mode)} from 0 to 255 in {order}")
        return [*steps, *self._preparation.steps(self._scale)]

    def _resized(self, image: Image.Image, layout: _Layout) -> Image.Image:
        size = layout.width, layout.height
        self._changes[f"resized to {size[0]} x {size[1]} (bilinear)"] += image.size != size
        return image.resize(size, Image.Resampling.BILINEAR)

    def _fits(self, array: Array) -> bool:
        shape = self._specs[0].shape
        return any(sample_count(array.shape, form) for form in (shape, (1, *shape[1:])))


def pixel_scale(spec: TensorSpec) -> float:
    return 1 / 255 if spec.dtype.kind == "f" or spec.quantization else 1.0


def spread_over_codes(preparation: Preparation, spec: TensorSpec) -> Preparation:
    """An 8-bit input shows the range that the model was made for, so pixels fill it."""
    grid = spec.quantization
    if grid is None or spec.dtype.itemsize > 1 or preparation.normalizes or preparation.preprocess:
        return preparation
    lowest = (grid.minimum - grid.zero_point) * grid.scale
    return replace(preparation, scale=grid.scale, mean=(-lowest,) if lowest else None)


def image_layout(shape: tuple[int, ...]) -> _Layout | None:
    """Where both orders would do, PyTorch's own wins."""
    if len(shape) == 2 and min(shape) > 1:
        return _Layout(shape[0], shape[1], 1, False, shape)
    if len(shape) not in (3, 4):
        return None
    first, middle, last = one = shape[-3:]
    for counts in ((1, 3), (4,)):
        if first in counts and middle > 1:
            return _Layout(middle, last, first, False, one)
        if last in counts and first > 1:
            return _Layout(first, middle, last, True, one)
    return None
