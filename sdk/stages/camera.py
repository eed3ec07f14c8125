"""Where a model's pixels lie in a camera's frame, and the arithmetic of armsdk_camera.h."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array
from armsdk.spec.stages import Camera, PixelFormat

PIXEL_BYTES: Mapping[PixelFormat, int] = {"rgb565": 2, "rgb888": 3, "yuv422": 2, "grey": 1}

# BT.601 over the full range of a byte, as in JPEG.
_LUMA = np.array([0.299, 0.587, 0.114])
_TO_YUV = np.stack([_LUMA, (np.eye(3)[2] - _LUMA) / 1.772, (np.eye(3)[0] - _LUMA) / 1.402])
_NEUTRAL = np.array([0, 128, 128])
_TOPS_OF_565, _SHIFTS_OF_565 = np.array([31, 63, 31]), np.array([11, 5, 0])


def frame_spec(camera: Camera) -> TensorSpec:
    size, depth = (1, camera.height, camera.width), PIXEL_BYTES[camera.format]
    if camera.format == "rgb565":
        return TensorSpec(size, np.dtype(np.uint16))
    return TensorSpec((*size, depth) if depth > 1 else size, np.dtype(np.uint8))


def encoded(camera: Camera, rgb: Array) -> Array:
    """What the camera would give for a picture of its own size."""
    if camera.format == "rgb888":
        return rgb
    if camera.format == "rgb565":
        words = (np.rint(rgb * (_TOPS_OF_565 / 255)).astype(int) << _SHIFTS_OF_565).sum(-1)
        return np.asarray(
            words.astype(np.uint16).byteswap() if camera.swap_bytes else words.astype(np.uint16)
        )
    yuv = rgb @ _TO_YUV.T + _NEUTRAL
    if camera.format == "grey":
        return np.asarray(np.rint(yuv[..., 0]).astype(np.uint8))
    colours = yuv[..., 1:].reshape(len(rgb), -1, 2, 2).mean(2).reshape(rgb.shape[:2])
    pairs = np.rint(np.stack([yuv[..., 0], colours], -1)).clip(0, 255).astype(np.uint8)
    return np.asarray(pairs[..., ::-1] if camera.swap_bytes else pairs)


def _channels(camera: Camera, frame: Array) -> Array:
    """Three for each pixel, as they are stored."""
    if camera.format == "rgb565":
        words = frame.byteswap() if camera.swap_bytes else frame
        return np.asarray(words[..., None] >> _SHIFTS_OF_565 & _TOPS_OF_565, np.int32)
    if camera.format == "yuv422":
        luma, colours = np.moveaxis(frame[..., ::-1] if camera.swap_bytes else frame, -1, 0)
        frame = np.dstack([luma, colours.reshape(len(frame), -1, 2).repeat(2, 1)])
    return np.broadcast_to(np.atleast_3d(frame), (*frame.shape[:2], 3)).astype(np.int32)


def _to_rgb(camera: Camera) -> Array:
    """From the stored channels and a 1."""
    if camera.format == "yuv422":
        matrix = np.linalg.inv(_TO_YUV)
        return np.column_stack([matrix, -matrix @ _NEUTRAL])
    if camera.format == "grey":
        return np.eye(4)[[0, 0, 0]]
    return np.asarray(
        np.eye(3, 4) * (255 / _TOPS_OF_565[:, None] if camera.format == "rgb565" else 1)
    )


def as_rgb(camera: Camera, frame: Array) -> Array:
    matrix = _to_rgb(camera)
    return np.asarray(
        np.rint(_channels(camera, frame) @ matrix[:, :3].T + matrix[:, 3])
        .clip(0, 255)
        .astype(np.uint8)
    )


class Axis(NamedTuple):
    """The model's pixels from `start` to `end` show the frame."""

    start: int
    end: int
    gain: float  # With `shift`, from the model's coordinates to the frame's.
    shift: float
    places: Array  # Of their centres, where the frame's first pixel has its own at 0.
    sources: Array
    shares: Array  # Of the pixel after each source.


class Framing(Struct, frozen=True):
    camera: Camera
    width: int
    height: int
    channels: int

    @property
    def axes(self) -> tuple[Axis, Axis]:
        camera = self.camera
        zooms = self.width / camera.width, self.height / camera.height
        zoom = {"stretch": None, "letterbox": min(zooms)}.get(str(camera.fit), max(zooms))
        return (
            _axis(camera.width, self.width, zoom or zooms[0], 32768),
            _axis(camera.height, self.height, zoom or zooms[1], 128),
        )

    @property
    def colours(self) -> Array:
        """As the kernel takes them."""
        in_15_bits = 512 if self.camera.format == "rgb565" else 128
        return np.asarray(
            np.rint(self._matrix * [*[16 * 32768 / in_15_bits] * 3, 16]).astype(np.int32)
        )

    @property
    def _matrix(self) -> Array:
        matrix = _to_rgb(self.camera)[:: -1 if self.camera.order == "bgr" else 1]
        return (_LUMA @ _to_rgb(self.camera))[None] if self.channels == 1 else matrix

    def as_on_device(self, frame: Array) -> Array:
        """The levels of the model's pixels, by row, column and channel."""
        (across, down), x = self.axes, _channels(self.camera, frame)
        shares = down.shares[:, None, None]
        x = x[down.sources] * (128 - shares) + x[down.sources + 1] * shares
        x *= 4 if self.camera.format == "rgb565" else 1
        left, right = x[:, across.sources], x[:, across.sources + 1]
        x = left + _fraction(right - left, across.shares[:, None])
        sums = [_fraction(x, colour[:3]).sum(-1) + colour[3] for colour in self.colours]
        return self._with_border(((np.dstack(sums) + 8) >> 4).clip(0, 255)).astype(np.uint8)

    def in_float64(self, frame: Array) -> Array:
        """The same by the definitions, without any rounding."""
        x = _channels(self.camera, frame).astype(np.float64)
        for number, axis in zip((1, 0), self.axes, strict=True):
            weights = (1 - np.abs(axis.places[:, None] - np.arange(x.shape[number]))).clip(0)
            x = np.moveaxis(np.tensordot(weights, x, (1, number)), 0, number)
        return self._with_border((x @ self._matrix[:, :3].T + self._matrix[:, 3]).clip(0, 255))

    def _with_border(self, pixels: Array) -> Array:
        across, down = self.axes
        margins = (down.start, self.height - down.end), (across.start, self.width - across.end)
        return np.pad(pixels, [*margins, (0, 0)], constant_values=self.camera.border)


def _axis(frame: int, model: int, zoom: float, unit: int) -> Axis:
    count = max(1, min(model, round(frame * zoom)))
    start = (model - count) // 2
    shown = frame if count == round(frame * zoom) else count / zoom
    gain, first = shown / count, (frame - shown) / 2
    places = (first + (np.arange(count) + 0.5) * gain - 0.5).clip(0, frame - 1)
    sources = np.minimum(places.astype(np.int32), frame - 2)
    shares = np.rint((places - sources) * unit).clip(0, 32767).astype(np.int32)
    return Axis(start, start + count, gain, first - start * gain, places, sources, shares)


def _fraction(a: Array, b: Array) -> Array:
    return np.asarray((a * b + 0x4000) >> 15)
