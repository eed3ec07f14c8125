"""Fits a front end to a model's input, and makes pictures into the frames that it takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs
from PIL import Image, ImageOps

from armsdk.data.images import ImageReader, image_layout, pixel_scale, spread_over_codes
from armsdk.data.preparation import Preparation
from armsdk.data.sample_set import SampleSet, Spool
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec, nearest_codes
from armsdk.program.plan import Array, Sample
from armsdk.spec.stages import Audio, Camera
from armsdk.stages.camera import PIXEL_BYTES, Framing, encoded
from armsdk.stages.conventions import Features
from armsdk.stages.fronts import FULL_SCALE, CameraFront, Front, SoundFront, sound_front

_MOST_SIDE = 4096
_WINDOWS_IN_A_SPAN = 4  # Of those that overlap, so many calibrate.
_SEEDED_STEPS = 8


def front_for(
    specs: Sequence[TensorSpec], preparation: Preparation, has_state: bool
) -> Front | None:
    audio, camera = preparation.audio, preparation.camera
    flag = "--audio" if audio else "--camera"
    if audio and camera:
        raise InputError("Give --audio or --camera, not both.")
    if (audio or camera) and preparation.preprocess:
        raise InputError(f"{flag} takes the place of `preprocess`, which cannot run on the device.")
    if (audio or camera) and len(specs) != 1:
        raise InputError(f"{flag} makes one input, but the model has {len(specs)}.")
    if audio:
        return _sound_front(audio, specs[0], preparation, has_state)
    return _camera_front(camera, specs[0], preparation) if camera else None


def _sound_front(
    audio: Audio, spec: TensorSpec, preparation: Preparation, has_state: bool
) -> SoundFront:
    if preparation.sample_rate not in (None, audio.sample_rate):
        raise InputError(
            f"The model's sample rate is {preparation.sample_rate} Hz, but that of --audio is "
            f"{audio.sample_rate} Hz. Add sample_rate={preparation.sample_rate} to it."
        )
    features = Features(audio)
    plain, terms = features.spectrum, structs.replace(preparation, scale=None)
    shift, one = terms.normalized(np.outer([0, 1], np.ones(plain.shape)), -1)
    window = plain.window * (preparation.scale or 1) / FULL_SCALE
    spectrum = replace(plain, window=window, gain=plain.gain * (one - shift), shift=shift)
    return sound_front(features, spectrum, spec, has_state=has_state)


def _camera_front(camera: Camera, spec: TensorSpec, preparation: Preparation) -> CameraFront:
    layout = image_layout(spec.shape)
    is_one_image = layout and layout.channels != 4 and np.prod(layout.shape) == np.prod(spec.shape)
    is_taken = spec.dtype in (np.float32, np.int8, np.uint8, np.int16)
    if not (layout and is_one_image and is_taken) or max(layout.shape) > _MOST_SIDE:
        raise InputError(
            f"--camera makes one grey or RGB image of up to {_MOST_SIDE} pixels a side, but the "
            f"model takes {spec.dtype}{list(spec.shape)}."
        )
    if (camera.format == "yuv422" and camera.width % 2) or (
        camera.swap_bytes and PIXEL_BYTES[camera.format] != 2
    ):
        raise InputError("--camera: yuv422 needs an even width, and swap_bytes needs it or rgb565.")
    camera = structs.replace(
        camera, fit=camera.fit or ("letterbox" if preparation.detect else "crop")
    )
    levels = np.tile(np.arange(256), (layout.channels, 1))
    levels = spread_over_codes(preparation, spec).normalized(levels, -2, pixel_scale(spec))
    if spec.quantization:
        levels = nearest_codes(levels, spec.quantization, saturate=True)
    elif spec.dtype.kind != "f" and not np.array_equal(levels, levels.astype(spec.dtype)):
        raise InputError(
            f"The pixels would not be {spec.dtype}, as the model takes them. Check --mean."
        )
    axes = [
        len(spec.shape) + axis for axis in ((-1, -3, -2) if layout.channels_last else (-3, -2, -1))
    ]
    framing = Framing(camera, layout.width, layout.height, layout.channels)
    return CameraFront(framing, spec, tuple(axes[-len(layout.shape) :]), levels.astype(spec.dtype))


class FrameReader(ImageReader):
    """A picture fills the camera's view, and has what does not fit cut off."""

    def __init__(self, camera: Camera) -> None:
        size = 1, 3, camera.height, camera.width
        super().__init__([TensorSpec(size, np.dtype(np.uint8))], Preparation())
        self._camera = camera

    def tensors(self, image: Image.Image) -> list[Array]:
        image, size = self.cleaned(image), (self._camera.width, self._camera.height)
        self._changes[f"scaled and cut to {size[0]} x {size[1]}"] += image.size != size
        return [encoded(self._camera, np.asarray(ImageOps.fit(image, size)))]

    def steps(self) -> list[str]:
        return [*super().steps()[:-1], f"as {self._camera.format} frames"]


def model_inputs(front: Front, raw: SampleSet[Sample], *, thins: bool = False) -> SampleSet[Sample]:
    """What the firmware gives the model at each step. `thins` leaves out windows that are alike."""
    spool, step = Spool([front.model]), max(1, front.memory // _WINDOWS_IN_A_SPAN) if thins else 1
    for recording in raw.sequences:
        spool.start_recording()
        latest: list[Array] = []
        for index, (given,) in enumerate(recording, 1 - len(recording)):
            latest = [*latest, given][-front.memory :]
            if index % step == 0:
                spool.append((front.last_input(latest),))
    return spool.finish()


def seeded(front: Front) -> SampleSet[Sample]:
    random, spec = np.random.default_rng(0), front.raw
    if isinstance(front, CameraFront):
        return SampleSet.of(
            [[(random.integers(np.iinfo(spec.dtype).max, size=spec.shape, dtype=spec.dtype),)]]
        )
    noise = random.normal(0, FULL_SCALE / 32, (_SEEDED_STEPS, *spec.shape))
    return SampleSet.of([[(step.astype(spec.dtype),) for step in noise]])
