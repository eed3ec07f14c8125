"""The order of the weights in a U55 or U65 stream."""

import itertools
import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from armsdk.npu.bits import Array, ceil_div, round_up
from armsdk.npu.weights.decoder import decode_standard
from armsdk.npu.window import Kernel

_INPUT_GROUP = 8  # Input channels that the stream serves side by side.


class Traversal(Enum):
    """The axes of a brick, slowest first.

    `O` counts groups of output channels and `o` the channels in one, `I` and `i` do the same for
    inputs, and `t` counts taps.
    """

    DEPTH_FIRST = "OtIoi"
    KERNEL_FIRST = "IOtoi"
    DEPTHWISE = "OtoIi"


@dataclass(frozen=True)
class U55Order:
    """A stream is a run of zero-padded bricks: by output block, input block and kernel part.

    Two cores take alternate output channels, each from a stream of its own.
    """

    traversal: Traversal
    kernel: Kernel
    input_depth: int
    output_depth: int
    block_depth: int
    output_group: int
    input_bytes: int

    def unpack(self, streams: tuple[bytes, ...]) -> Array:
        weights = np.zeros((*self.kernel.size, self.input_depth, self.output_depth), np.int16)
        cores = len(streams)
        for core, stream in enumerate(streams[: self.output_depth]):
            block_depth = max(1, len(range(core, self.block_depth, cores)))
            self._fill(weights[..., core::cores], stream, block_depth)
        return weights

    def _fill(self, weights: Array, stream: bytes, block_depth: int) -> None:
        height, width, inputs, outputs = weights.shape
        rows, columns = self.kernel.part_size
        corners = itertools.product(
            range(0, outputs, block_depth),
            range(0, inputs, self._input_block),
            range(0, height, rows),
            range(0, width, columns),
        )
        targets = [
            weights[y : y + rows, x : x + columns, i : i + self._input_block, o : o + block_depth]
            for o, i, y, x in corners
        ]
        brick_sizes = [self._brick_sizes(target) for target in targets]
        ends = list(itertools.accumulate(math.prod(sizes.values()) for sizes in brick_sizes))
        bricks = np.split(decode_standard(stream, ends[-1]), ends[:-1])

        axes = self.traversal.value
        to_kernel_order = [axes.index(axis) for axis in "tIiOo"]
        for target, sizes, brick in zip(targets, brick_sizes, bricks, strict=True):
            brick = brick.reshape([sizes[axis] for axis in axes]).transpose(to_kernel_order)
            brick = brick.reshape(sizes["t"], sizes["I"] * sizes["i"], -1)
            height, width, inputs, outputs = target.shape
            target[...] = brick[: height * width, :inputs, :outputs].reshape(target.shape)

    @property
    def _input_block(self) -> int:
        return 16 if self.traversal is Traversal.KERNEL_FIRST or self.input_bytes == 2 else 32

    def _brick_sizes(self, target: Array) -> dict[str, int]:
        height, width, inputs, outputs = target.shape
        taps = height * width
        sizes = {"O": ceil_div(outputs, self.output_group), "o": self.output_group}
        if self.traversal is Traversal.DEPTHWISE:
            return {**sizes, "t": round_up(taps, 4), "I": 1, "i": 1}
        if self.traversal is Traversal.KERNEL_FIRST:
            taps = round_up(taps, 2 if self.input_bytes == 2 else 4)
        else:
            inputs = self._input_block
        return {**sizes, "t": taps, "I": ceil_div(inputs, _INPUT_GROUP), "i": _INPUT_GROUP}
