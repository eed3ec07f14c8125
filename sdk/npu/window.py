"""The kernel window that convolutions and pooling slide over their input."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from armsdk.npu.bits import Array, Pair, Values, ceil_div, decode, field
from armsdk.npu.errors import ParseError, not_modelled
from armsdk.npu.feature_map import FeatureMap, MapStorage
from armsdk.npu.machine import ELEMENT_WORK, Machine

# Padding that never wins a maximum or a minimum, and still fits an accumulator.
LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1


class _Upscale(Enum):
    NONE = auto()
    REPEAT = auto()
    ZEROS = auto()


_UPSCALES = {0: _Upscale.NONE, 1: _Upscale.REPEAT, 2: _Upscale.ZEROS}


@dataclass(frozen=True)
class Kernel:
    size: Pair  # In taps, whatever the dilation.
    stride: Pair
    dilation: Pair

    @classmethod
    def current(cls, machine: Machine) -> "Kernel":
        registers = machine.registers
        word = registers["kernel_stride"]
        if field(word, 5):
            raise not_modelled("kernels that are split into 4x4 parts")
        stride_y = 1 + field(word, 1) + 2 * field(word, 9)
        stride_x = 1 + field(word, 0) + 2 * field(word, 6)
        dilation_y, dilation_x = 1 + field(word, 4), 1 + field(word, 3)
        # The size registers hold the dilated extent.
        height = registers["kernel_height_m1"] // dilation_y + 1
        width = registers["kernel_width_m1"] // dilation_x + 1
        return cls((height, width), (stride_y, stride_x), (dilation_y, dilation_x))

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def part_size(self) -> Pair:
        """Weights are ordered by parts of the kernel that span at most 8x8 pixels."""
        return 8 // self.dilation[0], 8 // self.dilation[1]


class Window:
    """The current operation's kernel, with its padding and its input."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.kernel = kernel = Kernel.current(machine)
        self.input = FeatureMap(machine, "ifm")
        if self.input.storage is MapStorage.NONE:
            raise ParseError("A kernel cannot slide over a scalar")
        registers = machine.registers
        self.before = registers["pad_top"], registers["pad_left"]
        after = registers["pad_bottom"], registers["pad_right"]
        self.is_padded = any(self.before + after)
        self._output_size = machine.output_shape[:2]

        # No register holds the input's size: it follows from the output's.
        self._padded_size = [
            (self._output_size[axis] - 1) * kernel.stride[axis]
            + (kernel.size[axis] - 1) * kernel.dilation[axis]
            + 1
            for axis in (0, 1)
        ]
        self.input_size = [
            max(0, self._padded_size[axis] - self.before[axis] - after[axis]) for axis in (0, 1)
        ]

    def patches(
        self, depth: int, padding: int = 0, dtype: type[np.number[Any]] = np.int64
    ) -> Array:
        """What each tap meets, as a view: [output y, output x, kernel y, kernel x, channel]."""
        self._machine.reserve((*self._padded_size, depth))
        image = self._pad(self._read(depth, dtype), padding)
        return self._slide(image)

    def reduce(self, operation: np.ufunc, depth: int, padding: int = 0) -> Values:
        """Combine the taps of each output pixel."""
        self._machine.reserve((*self._output_size, depth), ELEMENT_WORK * self.kernel.taps)
        return _reduce_taps(operation, self.patches(depth, padding))

    def real_taps(self) -> Values:
        """How many of each output pixel's taps are not padding."""
        ones = np.ones((*self.input_size, 1), np.int64)
        counts = _reduce_taps(np.add, self._slide(self._pad(ones, 0)))
        if not counts.all():
            raise not_modelled("the average of a window that holds only padding")
        return counts

    def _read(self, depth: int, dtype: type[np.number[Any]]) -> Array:
        height, width = self.input_size
        upscale = decode(_UPSCALES, self._machine.registers["ifm_upscale"], "upscaling mode")
        if upscale is _Upscale.NONE:
            return self.input.read((height, width, depth), dtype)
        small = self.input.read((ceil_div(height, 2), ceil_div(width, 2), depth), dtype)
        image = small.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
        if upscale is _Upscale.ZEROS:
            image[1::2] = image[:, 1::2] = 0
        return image

    def _pad(self, image: Array, padding: int) -> Array:
        if not self.is_padded:
            return np.ascontiguousarray(image)
        padded = np.full((*self._padded_size, image.shape[2]), padding, image.dtype)
        (top, left), (height, width) = self.before, self.input_size
        padded[top : top + height, left : left + width] = image
        return padded

    def _slide(self, image: Array) -> Array:
        kernel = self.kernel
        row, column, channel = image.strides
        shape = (*self._output_size, *kernel.size, image.shape[2])
        steps = (row * kernel.stride[0], column * kernel.stride[1])
        tap_steps = (row * kernel.dilation[0], column * kernel.dilation[1])
        return np.ndarray(shape, image.dtype, image, 0, (*steps, *tap_steps, channel))


def _reduce_taps(operation: np.ufunc, patches: Array) -> Values:
    height, width, rows, columns, _ = patches.shape
    if rows * columns > height * width:
        return np.asarray(operation.reduce(patches, axis=(2, 3)))
    # With few taps, a whole-image step for each is several times faster.
    result: Values = patches[:, :, 0, 0].copy()
    for tap in range(1, rows * columns):
        operation(result, patches[:, :, tap // columns, tap % columns], out=result)
    return result
