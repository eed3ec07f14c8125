"""Log-mel and MFCC features as four libraries define them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from armsdk.errors import InputError
from armsdk.program.plan import Array
from armsdk.spec.stages import Audio, Style
from armsdk.stages import fft
from armsdk.stages.spectrum import Measure, Spectrum


class _Defaults(NamedTuple):
    window: int
    hops_in_a_window: float
    bands: int
    coefficients: int
    low: float
    high: float | None  # None for half the sample rate.


_DEFAULTS: dict[Style, _Defaults] = {
    "torchaudio": _Defaults(400, 2, 128, 40, 0, None),
    "librosa": _Defaults(2048, 4, 128, 20, 0, None),
    "tensorflow": _Defaults(400, 2.5, 20, 13, 125, 3800),
    "speech-commands": _Defaults(480, 3, 40, 13, 20, 4000),
}


@dataclass(frozen=True)
class Features:
    settings: Audio

    @property
    def is_tensorflow(self) -> bool:
        """Those take magnitudes, pad a frame at its end, and give frames before bands."""
        return self.settings.style in ("tensorflow", "speech-commands")

    @property
    def is_centred(self) -> bool:
        return not self.is_tensorflow if self.settings.center is None else self.settings.center

    @property
    def lead(self) -> int:
        """How many zeros stand before the window in its transform."""
        return 0 if self.is_tensorflow else (self.spectrum.points - len(self.spectrum.window)) // 2

    @cached_property
    def spectrum(self) -> Spectrum:
        """For samples between -1 and 1."""
        given, usual = self.settings, _DEFAULTS[self.settings.style]
        length = given.window or given.fft or usual.window
        points = given.fft or (1 << (length - 1).bit_length() if self.is_tensorflow else length)
        if length > points:
            raise InputError(f"The window has {length} samples, and its FFT only {points}.")
        if not fft.radices(points):
            raise InputError(
                f"The FFT cannot have {points} points. It takes multiples of 8 up to "
                f"{fft.MOST_POINTS:,} with no prime factor over 5, such as 400 or 512."
            )
        bank, dct = self._bank(points), None
        if given.features == "mfcc":
            dct = self._dct(given.coefficients or min(usual.coefficients, len(bank)), len(bank))
        in_decibels = not self.is_tensorflow if given.decibels is None else given.decibels
        natural = (0, 1e-12) if given.style == "speech-commands" else (1e-6, 0)
        return Spectrum(
            window=np.sin(np.pi * np.arange(length) / length) ** 2,  # Hann's, periodic.
            hop=given.hop or max(1, int(length / usual.hops_in_a_window)),
            points=points,
            measure=Measure.MAGNITUDE if self.is_tensorflow else Measure.POWER,
            bank=bank,
            log=(0, 1e-10) if in_decibels else natural,
            dct=dct,
            gain=10 / math.log(10) if in_decibels else 1,
        )

    def _bank(self, points: int) -> Array:
        given, usual = self.settings, _DEFAULTS[self.settings.style]
        top = given.sample_rate / 2
        low, high = usual.low if given.low is None else given.low, given.high or usual.high or top
        if not low < high <= top:
            raise InputError(
                f"The bands reach from {low:g} to {high:g} Hz, and a sample rate of "
                f"{given.sample_rate} Hz holds 0 to {top:g}."
            )
        bins, is_slaney = np.linspace(0, top, points // 2 + 1), given.style == "librosa"
        to_mel, from_mel = (_slaney, _from_slaney) if is_slaney else (_htk, _from_htk)
        count = (given.bands or usual.bands) + 2
        edges = np.linspace(to_mel(np.array(low)), to_mel(np.array(high)), count)[:, None]
        # TensorFlow's triangles are straight in mels, and the others' in hertz.
        places, edges = (to_mel(bins), edges) if self.is_tensorflow else (bins, from_mel(edges))
        below, peak, above = edges[:-2], edges[1:-1], edges[2:]
        bank = np.minimum((places - below) / (peak - below), (above - places) / (above - peak))
        if given.style == "speech-commands":
            bank[:, : int(1.5 + low / bins[1])] = 0
        return np.asarray(bank.clip(0) * (2 / (above - below) if is_slaney else 1))

    def _dct(self, count: int, bands: int) -> Array:
        if count > bands:
            raise InputError(f"There cannot be {count} coefficients of only {bands} bands.")
        angles = np.pi / bands * np.outer(np.arange(count), np.arange(bands) + 0.5)
        dct = math.sqrt(2 / bands) * np.cos(angles)
        dct[0] /= 1 if self.is_tensorflow else math.sqrt(2)
        return np.asarray(dct)


def _htk(hertz: Array) -> Array:
    return np.asarray(np.log1p(hertz / 700))


def _from_htk(mels: Array) -> Array:
    return np.asarray(700 * np.expm1(mels))


_SLANEY_STEP = math.log(6.4) / 27  # Above 1 kHz. Below it, 15 mels are spread evenly.


def _slaney(hertz: Array) -> Array:
    return np.where(hertz < 1000, 0.015 * hertz, 15 + np.log(hertz.clip(1) / 1000) / _SLANEY_STEP)


def _from_slaney(mels: Array) -> Array:
    return np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * _SLANEY_STEP))
