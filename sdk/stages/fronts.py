"""The two front ends of a model: from a camera's frames, and from a microphone's samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import msgspec
import numpy as np

from armsdk.errors import InputError
from armsdk.program.builder import StepBuilder, view
from armsdk.program.conversions import QUANTIZE
from armsdk.program.interface import TensorSpec, quantized
from armsdk.program.plan import Array, Port, Program, Quantization, Tensor
from armsdk.program.tensor_types import SCALAR_TYPE_CODES
from armsdk.stages.camera import Framing, frame_spec
from armsdk.stages.conventions import Features
from armsdk.stages.origins import entrance
from armsdk.stages.spectrum import Spectrum
from armsdk.stages.spectrum_call import SPECTRUM, add_spectrum

FULL_SCALE = 32768

# Half a level of rounding, and a row's share of 7 bits across the steepest edge of a colour.
_MOST_LEVELS_OFF = 3.5


@dataclass(frozen=True, eq=False)
class CameraFront:
    framing: Framing
    model: TensorSpec
    axes: tuple[
        int, ...
    ]  # Of the model's input: its channels, if it has an axis of them, rows and columns.
    levels: Array  # For each channel: what the model takes for each of the 256.

    memory = 1
    operator = "armsdk::camera"

    @property
    def raw(self) -> TensorSpec:
        return frame_spec(self.framing.camera)

    @property
    def macros(self) -> dict[str, int]:
        return {
            "FRAME_WIDTH": self.framing.camera.width,
            "FRAME_HEIGHT": self.framing.camera.height,
        }

    def fault(self, frames: Sequence[Array]) -> str | None:
        """How the device's arithmetic strays from the definition, if by more than its rounding."""
        frame = frames[-1][0]
        error = np.abs(self.framing.as_on_device(frame) - self.framing.in_float64(frame)).max()
        return None if error <= _MOST_LEVELS_OFF else f"a pixel is {error:.1f} levels off"

    def last_input(self, frames: Sequence[Array]) -> Array:
        """What the model is given once the last of these has come."""
        pixels = np.moveaxis(self.framing.as_on_device(frames[-1][0]), -1, 0)
        planes = np.stack(list(map(np.take, self.levels, pixels)))
        order = np.argsort(self.axes).tolist()
        planes = planes if len(self.axes) == 3 else planes[0]
        return np.ascontiguousarray(planes.transpose(order)).reshape(self.model.shape)

    def attached(self, program: Program) -> Program:
        (tensor, grid, rest), steps = entrance(program), StepBuilder(program)
        levels = (
            self.levels if not grid or self.model.quantization else quantized(self.levels, grid)
        )
        levels = levels.astype(tensor.dtype)
        words = levels.astype(np.int16) if levels.itemsize == 1 else levels.view(np.int16)
        table = words.reshape(len(levels), 256, -1).swapaxes(1, 2).ravel().tolist()
        order = [
            self.axes.index(axis) + 3 - len(self.axes)
            for axis in tensor.dim_order
            if axis in self.axes
        ]
        shape = self.framing.channels, self.framing.height, self.framing.width
        image = replace(tensor, shape=shape, dim_order=(*[0] * (len(order) == 2), *order))
        frame = steps.new(self.raw.shape, self.raw.dtype)
        plan = msgspec.json.encode(self.framing).decode()
        steps.call_into("armsdk::camera.out", (frame, plan, tuple(table)), image)
        return replace(program, inputs=(Port(frame),), steps=(*steps.steps, *rest))


@dataclass(frozen=True, eq=False)
class SoundFront:
    """Each inference takes `step` samples, and the model sees the latest `frames`."""

    features: Features
    spectrum: Spectrum  # For int16 samples.
    model: TensorSpec
    frames: int
    has_bands_first: bool
    step: int

    operator = SPECTRUM

    @property
    def raw(self) -> TensorSpec:
        grid = Quantization(1 / FULL_SCALE, 0, -FULL_SCALE, FULL_SCALE - 1)
        return TensorSpec((1, self.step), np.dtype(np.int16), grid)

    @property
    def macros(self) -> dict[str, int]:
        return {"SAMPLE_RATE": self.features.settings.sample_rate}

    def fault(self, steps: Sequence[Array]) -> str | None:
        signal = self.latest(steps)
        error = np.abs(self.spectrum.as_on_device(signal) - self.spectrum.in_float64(signal))
        is_right = (error <= self.spectrum.rounding(signal)).all()
        return None if is_right else f"a feature is {error.max():.3g} off"

    @property
    def kept(self) -> int:
        """The samples that are kept, so that frames start where they would in a whole recording."""
        spectrum = self.spectrum
        start = self.features.lead - spectrum.points // 2 * self.features.is_centred
        hops = max(1, math.ceil((start + len(spectrum.window)) / spectrum.hop))
        return (hops - 1) * spectrum.hop - start

    @property
    def memory(self) -> int:
        """How many steps the model's input depends on."""
        return math.ceil((self.frames * self.spectrum.hop + max(self.kept, 0)) / self.step)

    def last_input(self, steps: Sequence[Array]) -> Array:
        features = self.spectrum.as_on_device(self.latest(steps))[-self.frames :]
        features = features.T if self.has_bands_first else features
        grid = self.model.quantization
        values = quantized(features, grid) if grid else features
        return np.ascontiguousarray(values, self.model.dtype).reshape(self.model.shape)

    def latest(self, steps: Sequence[Array]) -> Array:
        """The samples of the model's frames. Before a recording there is silence."""
        count, hop = self.frames * self.spectrum.hop + self.kept, self.spectrum.hop
        heard = np.concatenate([np.zeros(count, np.int16), *map(np.ravel, steps[-self.memory :])])[
            -count:
        ]
        return np.asarray(heard[: (self.frames - 1) * hop + len(self.spectrum.window)])

    def attached(self, program: Program) -> Program:
        (tensor, grid, rest), steps = entrance(program), StepBuilder(program)
        pcm = steps.new([self.step], np.int16)
        (width,), fresh = self.spectrum.shape, self.step // self.spectrum.hop
        length = (fresh - 1) * self.spectrum.hop + len(self.spectrum.window)
        signal = _first(
            steps,
            _with_history(steps, pcm, np.zeros(max(self.kept, 0), np.int16)),
            -min(self.kept, 0),
            length,
        )
        latest = steps.new((fresh, width), np.float32)
        add_spectrum(steps, self.spectrum, signal, latest)
        silence = self.spectrum.as_on_device(np.zeros(len(self.spectrum.window)))
        if grid:
            limits = grid.minimum, grid.maximum, SCALAR_TYPE_CODES[tensor.dtype]
            codes = steps.call(
                f"{QUANTIZE}.out", latest, grid.scale, grid.zero_point, *limits, dtype=tensor.dtype
            )
            latest, silence = codes, quantized(silence, grid).astype(tensor.dtype)
        window = _with_history(
            steps, view(latest, [-1]), np.tile(silence, self.frames - fresh).ravel()
        )
        source = view(window, (self.frames, width))
        if self.has_bands_first:
            source = steps.permute(source, (1, 0))
        steps.call_into("clone.out", (view(source, tensor.shape), None), tensor)
        return replace(
            program,
            inputs=(Port(view(pcm, self.raw.shape), self.raw.quantization, in_codes=True),),
            steps=(*steps.steps, *rest),
        )


Front: TypeAlias = CameraFront | SoundFront


def _with_history(steps: StepBuilder, new: Tensor, first: Array) -> Tensor:
    """`new` after the values that came before it, of which `first` are those after a reset."""
    if not first.size:
        return new
    kept = steps.state(first.shape, first.dtype, first.tobytes())
    both = steps.call("cat.out", (kept, new), 0, shape=[kept.count + new.count])
    steps.call_into("slice_copy.Tensor_out", (both, 0, new.count, None, 1), kept)
    return both


def _first(steps: StepBuilder, x: Tensor, start: int, count: int) -> Tensor:
    if (start, count) == (0, x.count):
        return x
    return steps.call("slice_copy.Tensor_out", x, 0, start, start + count, 1, shape=[count])


def sound_front(
    features: Features, spectrum: Spectrum, model: TensorSpec, *, has_state: bool
) -> SoundFront:
    (width,), hop = spectrum.shape, spectrum.hop
    sizes = [size for size in model.shape if size > 1]
    frames, rest = divmod(math.prod(sizes), width)
    takes_reals = model.dtype == np.float32 or model.quantization
    if rest or len(sizes) > 2 or (len(sizes) == 2 and width not in sizes) or not takes_reals:
        raise InputError(
            f"--audio gives {width} real numbers for each frame, but the model takes "
            f"{model.dtype}{list(model.shape)}."
        )
    has_bands_first = sizes == [width, frames] and (width != frames or not features.is_tensorflow)
    step = features.settings.step or hop * (frames if has_state else 1)
    if step % hop or step > hop * frames or (has_state and step != hop * frames):
        wanted = f"{hop * frames}" if has_state else f"a multiple of {hop} up to {hop * frames}"
        raise InputError(
            f"The step of --audio is {step} samples, but for this model it must be {wanted}."
        )
    return SoundFront(features, spectrum, model, frames, has_bands_first, step)
