"""Frames of sound to features: what is asked for, and the arithmetic of kernels/spectrum.c."""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armsdk.program.plan import Array
from armsdk.stages import fft

_ROOT_OF_HALF, _ONE = 0x3F3504F3, 0x3F800000  # As float32.
_FLOAT_NOISE = 2.0**-20


class Measure(IntEnum):
    PAIRS = 0  # The real and imaginary parts, to which nothing more is done.
    POWER = 1
    MAGNITUDE = 2


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The steps are in the order of the fields."""

    window: Array
    hop: int
    points: int
    measure: Measure = Measure.PAIRS
    bank: Array | None = None  # A row for each band.
    log: tuple[float, float] | None = None  # Of max(value + first, second).
    dct: Array | None = None
    gain: Array | float = 1.0
    shift: Array | float = 0.0

    @property
    def matrices(self) -> list[Array]:
        return [matrix for matrix in (self.bank, self.dct) if matrix is not None]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the features of one frame."""
        count = [self.points // 2 + 1, *map(len, self.matrices)][-1]
        return (count, 2) if self.measure is Measure.PAIRS else (count,)

    @property
    def pitch(self) -> int:
        return max([self.points // 2, *map(len, self.matrices)]) + fft.SLACK

    def frame_count(self, samples: int) -> int:
        return (samples - len(self.window)) // self.hop + 1

    @cached_property
    def rows(self) -> list[tuple[int, Array]]:
        """Each without the zeros at its ends, and with its first column."""
        rows = [row.astype(np.float32) for matrix in self.matrices for row in matrix]
        return [(int(np.argmax(row != 0)), np.trim_zeros(row)) for row in rows]

    @cached_property
    def numbers(self) -> Array:
        """As the kernel takes them."""
        terms = (np.broadcast_to(x, self.shape[0]) for x in (self.gain, self.shift))
        parts = [self.window / 2, *(row for _, row in self.rows), *terms]
        return np.asarray(np.concatenate(parts).astype(np.float32))

    def in_float64(self, signal: Array) -> Array:
        """By the definitions, for a signal along the last axis."""
        z = self._transform(signal)
        if self.measure is Measure.PAIRS:
            return np.stack([z.real, z.imag], -1)
        x = self._bands(np.abs(z))
        return np.asarray((x if self.dct is None else x @ self.dct.T) * self.gain + self.shift)

    def rounding(self, signal: Array) -> Array:
        """How far float32 may move each feature. A quiet bin carries the noise of the loudest."""
        sizes = np.abs(self._transform(signal))
        noise = _FLOAT_NOISE * sizes.max(-1, keepdims=True)
        if self.measure is Measure.PAIRS:
            return np.broadcast_to(noise[..., None], (*sizes.shape, 2))
        low, high = self._bands((sizes - noise).clip(0)), self._bands(sizes + noise)
        with np.errstate(invalid="ignore"):
            reach = np.abs(high - low) + _FLOAT_NOISE * (np.abs(high) + bool(self.log))
            reach = reach if self.dct is None else reach @ np.abs(self.dct.T)
        return np.asarray(
            np.nan_to_num(reach * np.abs(self.gain) + _FLOAT_NOISE * np.abs(self.shift), nan=np.inf)
        )

    def _transform(self, signal: Array) -> Array:
        return np.fft.rfft(self._frames(signal).astype(np.float64) * self.window, self.points)

    def _bands(self, sizes: Array) -> Array:
        x = sizes ** (2 if self.measure is Measure.POWER else 1)
        x = x if self.bank is None else x @ self.bank.T
        with np.errstate(all="ignore"):
            return np.log(np.maximum(x + self.log[0], self.log[1])) if self.log else x

    def as_on_device(self, signal: Array) -> Array:
        frames, length = self._frames(signal), len(self.window)
        halved = frames.reshape(-1, length).astype(np.float32) * self.numbers[:length]
        with np.errstate(all="ignore"):
            re, im = fft.transform(np.pad(halved, [(0, 0), (0, self.points - length)]))
            x = np.stack([re, im], -1) if self.measure is Measure.PAIRS else self._features(re, im)
        return x.reshape(*frames.shape[:-1], *self.shape)

    def _frames(self, signal: Array) -> Array:
        return sliding_window_view(signal, len(self.window), -1)[..., :: self.hop, :]

    def _features(self, re: Array, im: Array) -> Array:
        x, bands = re * re + im * im, 0 if self.bank is None else len(self.bank)
        x = np.sqrt(x) if self.measure is Measure.MAGNITUDE else x
        x = _products(x, self.rows[:bands]) if bands else x
        if self.log:
            x = _logarithm(np.maximum(x + np.float32(self.log[0]), np.float32(self.log[1])))
        x = _products(x, self.rows[bands:]) if self.dct is not None else x
        gain, shift = self.numbers[-2 * x.shape[1] :].reshape(2, -1)
        return np.asarray(x * gain + shift)


def _products(x: Array, rows: list[tuple[int, Array]]) -> Array:
    """Each is summed in four lanes."""
    sums = []
    for start, weights in rows:
        terms = np.zeros((len(x), 4 * (len(weights) // 4 + 1)), np.float32)
        terms[:, : len(weights)] = x[:, start : start + len(weights)] * weights
        a, b, c, d = np.cumsum(terms.reshape(len(x), -1, 4), 1)[:, -1].T
        sums.append((a + b) + (c + d))
    return np.stack(sums, 1)


def _logarithm(x: Array) -> Array:
    bits = x.view(np.uint32) + np.uint32(_ONE - _ROOT_OF_HALF)
    exponent = (bits >> 23).astype(np.float32) - 127
    near_one = ((bits & 0x7FFFFF) + np.uint32(_ROOT_OF_HALF)).view(np.float32)
    ratio = (near_one - 1) / (near_one + 1)
    square, terms = ratio * ratio, 2 / np.array([1, 3, 5, 7], np.float32)
    series = terms[0] + square * (terms[1] + square * (terms[2] + square * terms[3]))
    usual = exponent * np.float32(math.log(2)) + ratio * series
    is_usual = (x >= np.finfo(np.float32).tiny) & (x < np.inf)
    return np.where(is_usual, usual, np.log(np.where((x > 0) & (x < 1), 0, x)))
