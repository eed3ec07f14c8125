"""WAV files as a model's input. Nothing here resamples, and lengths change only on request."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.program.interface import TensorSpec
from armsdk.program.plan import Array

_MOST_CHANNELS = 8
# libsndfile reads what there is of a cut file, and says so only in its log.
_SHORT_DATA = re.compile(r"^data *: (\d+) \(should be \d+\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7FFF0000  # Programs that write to a pipe declare this much, or more.


def decode_sound(path: Path) -> tuple[Array, int]:
    """Give frames by channels, from -1 to 1, and the sample rate."""
    import soundfile  # Loads a native library, which only sound needs.

    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            short = _SHORT_DATA.search(sound.extra_info)
            frames = sound.read(sound.frames, always_2d=True)
            if len(frames) == 0 or (short and int(short[1]) < _UNKNOWN_LENGTH):
                raise InputError("it is empty or cut short.")
            return frames, sound.samplerate
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    except soundfile.SoundFileError as error:
        raise InputError("it is cut short, damaged or not a WAV file.") from error


class SoundReader:
    def __init__(
        self,
        specs: Sequence[TensorSpec],
        preparation: Preparation,
        has_state: bool,
        first_at_rate: dict[int, Path],
    ) -> None:
        """`first_at_rate` is shared by all of a model's data, which must have one rate."""
        self._specs = specs
        self._preparation = preparation
        self._has_state = has_state
        self._first_at_rate = first_at_rate
        self._changes: Counter[str] = Counter()
        shape = specs[0].shape
        self._shape = shape[1:] if len(shape) > 1 else shape  # Without the batch axis.
        self._extents = [extent for extent in self._shape if extent > 1] or [1]
        self._length = max(self._extents)
        self._channels = math.prod(self._extents) // self._length
        self._takes_waveform = (
            len(specs) == 1 and len(self._extents) <= 2 and self._channels <= _MOST_CHANNELS
        )
        # An integer input takes PCM of its own width.
        self._takes_pcm = specs[0].dtype.kind == "i" and not specs[0].quantization
        self._scale = 2.0 ** (8 * specs[0].dtype.itemsize - 1) if self._takes_pcm else 1.0

    def tensors(self, path: Path) -> list[Array]:
        frames, rate = decode_sound(path)
        self._check_rate(rate, path)
        if self._preparation.preprocess:
            # Features have axes of their own, which say nothing of the recording's channels.
            keeps_channels = self._takes_waveform and frames.shape[1] == self._channels > 1
            waveform = frames.T if keeps_channels else self._mono(frames)[:, 0]
            return self._preparation.preprocessed(waveform, f"its {len(frames)} samples")
        if not self._takes_waveform:
            shapes = " and ".join(str(spec.shape) for spec in self._specs)
            raise InputError(
                f"the model takes {shapes}, which is not a waveform. "
                "Define `preprocess` in the model file, to make its features from one."
            )
        if self._channels == 1:
            frames = self._mono(frames)
        elif frames.shape[1] != self._channels:
            raise InputError(
                f"the model takes {self._channels} channels, and it has {frames.shape[1]}."
            )
        values = self._preparation.normalized(self._fitted(frames, rate), -1, self._scale)
        if self._takes_pcm:
            values = (
                np.rint(values).clip(-self._scale, self._scale - 1).astype(self._specs[0].dtype)
            )
        steps = values.reshape(-1, self._length, self._channels)
        steps = steps if self._extents[0] == self._length else steps.transpose(0, 2, 1)
        return [steps.reshape(-1, *self._shape)]

    def steps(self) -> list[str]:
        """What was done, in words."""
        rates = [f"at {rate} Hz, from -1 to 1" for rate in self._first_at_rate]
        changes = [f"{count} {change}" for change, count in self._changes.items() if count]
        return [*rates, *changes, *self._preparation.steps(self._scale)]

    def _check_rate(self, rate: int, path: Path) -> None:
        advice = "armsdk does not resample: convert the file"
        if (wanted := self._preparation.sample_rate) not in (None, rate):
            raise InputError(
                f"its sample rate is {rate} Hz, not the model's {wanted} Hz. {advice}."
            )
        for other, first in self._first_at_rate.items():
            if other != rate:
                raise InputError(
                    f"its sample rate is {rate} Hz, but that of {first} is {other} Hz. {advice}s."
                )
        self._first_at_rate.setdefault(rate, path)

    def _mono(self, frames: Array) -> Array:
        self._changes["mixed down to mono"] += frames.shape[1] > 1
        return np.asarray(frames.mean(axis=1, keepdims=True))

    def _fitted(self, frames: Array, rate: int) -> Array:
        """A model with state takes a recording in as many steps as it needs."""
        found = len(frames)
        wanted = self._length * (math.ceil(found / self._length) if self._has_state else 1)
        if found != wanted and not self._preparation.fit_length:
            takes = f"steps of {self._length}" if self._has_state else self._length
            raise InputError(
                f"its length is {found} samples ({found / rate:.3g} s at {rate} Hz), but the model "
                f"takes {takes}. If that sample rate is the model's, --fit-length pads with "
                "silence or cuts off the end."
            )
        self._changes["padded with silence"] += found < wanted
        self._changes[f"cut to {wanted} samples"] += found > wanted
        return np.pad(frames[:wanted], ((0, max(0, wanted - found)), (0, 0)))
