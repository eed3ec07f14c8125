"""The multiply-accumulate array: convolution and depthwise convolution.

Sums are taken in floating point, to use BLAS. They are exact, because the type is chosen so
that it holds every integer that a partial sum can reach.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armsdk.npu.bits import Array, Values
from armsdk.npu.errors import not_modelled
from armsdk.npu.machine import ELEMENT_WORK, Machine
from armsdk.npu.window import Window

_BAND_ELEMENTS = 1 << 20  # Patches are copied into a matrix this many elements at a time.


@dataclass(frozen=True)
class Weights:
    values: Array  # [kernel y, kernel x, input channel, output channel]
    gain: int  # The largest sum of magnitudes over one output channel.

    @classmethod
    def of(cls, values: Array) -> "Weights":
        return cls(values, int(np.abs(values).sum(axis=(0, 1, 2), dtype=np.int64).max()))


def convolve(machine: Machine, window: Window, weights: Weights) -> Values:
    height, width, depth = shape = machine.output_shape
    dtype = _exact_type(window, weights)
    matrix = weights.values.reshape(-1, depth).astype(dtype)
    terms = len(matrix)
    machine.reserve(shape, terms)
    machine.reserve((width, terms), ELEMENT_WORK * height)

    patches = window.patches(machine.input_depth, dtype=dtype)
    sums = np.empty(shape, np.int64)
    band = max(1, _BAND_ELEMENTS // (width * terms))
    for top in range(0, height, band):
        rows = slice(top, top + band)
        sums[rows] = (patches[rows].reshape(-1, terms) @ matrix).reshape(-1, width, depth)
    return sums


def convolve_depthwise(machine: Machine, window: Window, weights: Weights) -> Values:
    shape = machine.output_shape
    machine.reserve(shape, ELEMENT_WORK * window.kernel.taps)
    dtype = _exact_type(window, weights)
    patches = window.patches(shape[2], dtype=dtype)
    sums: Array = np.einsum("hwyxc,yxc->hwc", patches, weights.values[:, :, 0].astype(dtype))
    return sums.astype(np.int64)


def _exact_type(window: Window, weights: Weights) -> type[np.floating[Any]]:
    if window.input.bits > 16:
        raise not_modelled(f"convolution of a {window.input.bits}-bit input")
    largest_sum = window.input.magnitude * weights.gain
    if largest_sum > 1 << 53:
        raise not_modelled("convolution sums that can pass 53 bits")
    return np.float32 if largest_sum <= 1 << 24 else np.float64
