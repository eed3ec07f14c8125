"""The order of the weights in a U85 stream."""

import itertools
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from armsdk.npu.bits import Array, field, round_up
from armsdk.npu.errors import ParseError
from armsdk.npu.weights.decoder import decode_fast, decode_standard
from armsdk.npu.window import Kernel
from armsdk.spec.npu import Npu

# The output channels of a microblock, by ACC_FORMAT's code for it. No register holds them.
MICROBLOCK_DEPTHS = {
    Npu.U85_128: {0: 16, 1: 8},
    Npu.U85_256: {1: 16, 2: 8, 3: 8},
    Npu.U85_512: {2: 16, 3: 16},
    Npu.U85_1024: {2: 32, 3: 32, 4: 16},
    Npu.U85_2048: {2: 64, 3: 64, 5: 16},
}

_DECODER_CHANNELS = 4  # Decoders take this many output channels in turn.
_FILLER = -1  # The tap number of a slot that holds no weight.


class Traversal(Enum):
    DEPTH_FIRST = auto()
    KERNEL_FIRST = auto()
    DEPTHWISE = auto()


def decoder_count(npu: Npu) -> int:
    return 1 << field(npu.config_word, 12, 2)


@dataclass(frozen=True)
class U85Order:
    """The MAC array takes a unit of output channels, input channels and tap slots at a time.

    From slowest to fastest, a stream runs over output blocks, input blocks, kernel parts, input
    units, output units, slots, runs of input channels, output channels and the channels of a run.
    """

    npu: Npu
    traversal: Traversal
    kernel: Kernel
    input_depth: int
    output_depth: int
    block_depth: int
    unit_outputs: int
    wide_input: bool  # 16 bits.
    sparse: bool  # The zeros of 2:4 sparsity are still in the stream; only the order changes.
    fast: bool

    def unpack(self, streams: tuple[bytes, ...]) -> Array:
        if self.block_depth % self.unit_outputs and self.output_depth > self.block_depth:
            raise ParseError("The block depth is not a whole number of microblocks")
        inputs = round_up(self.input_depth, self._unit_inputs)
        outputs = round_up(self.output_depth, self.unit_outputs)
        block_depth = round_up(self.block_depth, self.unit_outputs)
        input_block = 16 if self.traversal is Traversal.KERNEL_FIRST else self._unit_inputs
        parts = self._kernel_parts()
        lanes = self._decode(streams, sum(map(len, parts)) * inputs * outputs)

        # The extra last tap takes the filler slots.
        weights = np.zeros((self.kernel.taps + 1, inputs, outputs), np.int16)
        used = 0
        for block, first_output in enumerate(range(0, outputs, block_depth)):
            direction = -1 if block % 2 else 1
            for first_input in range(0, inputs, input_block)[::direction]:
                target = weights[:, first_input : first_input + input_block]
                target = target[..., first_output : first_output + block_depth]
                for taps in parts:
                    count = len(taps) * target[0].size // len(lanes)
                    brick = lanes[:, used : used + count]
                    target[taps] = self._arrange(brick, len(taps), *target.shape[1:])
                    used += count
        weights = weights[:_FILLER, : self.input_depth, : self.output_depth]
        return weights.reshape(*self.kernel.size, self.input_depth, self.output_depth)

    def _decode(self, streams: tuple[bytes, ...], count: int) -> Array:
        """One row of weights for each decoder."""
        decoders = decoder_count(self.npu)
        if not self.fast:
            return np.stack([decode_standard(stream, count // decoders) for stream in streams])
        turn = self.unit_outputs * self._unit_inputs * self._unit_slots // decoders
        weights = decode_fast(streams[0], count)
        return weights.reshape(-1, decoders, turn).swapaxes(0, 1).reshape(decoders, -1)

    def _arrange(self, brick: Array, slots: int, inputs: int, outputs: int) -> Array:
        """From [decoder, position in its stream] to [slot, input channel, output channel]."""
        run = 1 if self.traversal is Traversal.DEPTHWISE else 16 if self.sparse else 8
        sizes = {
            "d": len(brick),
            "I": inputs // self._unit_inputs,
            "O": outputs // self.unit_outputs,
            "s": slots,
            "r": self._unit_inputs // run,
            "g": self.unit_outputs // (len(brick) * _DECODER_CHANNELS),
            "o": _DECODER_CHANNELS,
            "i": run,
        }
        arranged: Array = np.einsum("dIOsrgoi->sIriOgdo", brick.reshape(*sizes.values()))
        return arranged.reshape(slots, inputs, outputs)

    @property
    def _unit_inputs(self) -> int:
        if self.traversal is Traversal.DEPTHWISE:
            return 1
        if self.traversal is Traversal.KERNEL_FIRST:
            return 8 if self.wide_input and not self.sparse else 16
        if self.sparse:
            return 64 if self.wide_input else 128
        return 32 if self.npu.macs <= 256 and self.unit_outputs == 16 else 64

    @property
    def _unit_slots(self) -> int:
        if self.traversal is Traversal.DEPTH_FIRST:
            return 1
        is_long = self.traversal is Traversal.DEPTHWISE or self.wide_input or self.sparse
        return 10 if is_long else 5

    @property
    def _filler_slots(self) -> int:
        """Empty slots after each unit."""
        if self.traversal is Traversal.DEPTHWISE and (self.wide_input or self.npu.macs > 256):
            return 2 if self.npu.macs <= 512 else 6
        return 0

    def _kernel_parts(self) -> list[Array]:
        """For each part, down before across, the row-major tap number that each slot holds."""
        height, width = self.kernel.size
        rows, columns = self.kernel.part_size
        taps = np.arange(height * width).reshape(height, width)
        corners = itertools.product(range(0, width, columns), range(0, height, rows))
        return [self._slots(taps[y : y + rows, x : x + columns]) for x, y in corners]

    def _slots(self, part: Array) -> Array:
        """Taps snake through one stride phase at a time."""
        is_phased = self.traversal is not Traversal.DEPTH_FIRST
        step_y, step_x = self.kernel.stride if is_phased else (1, 1)
        taps: list[int] = []
        for y, x in itertools.product(range(step_y), range(step_x)):
            for number, row in enumerate(part[y::step_y, x::step_x].tolist()):
                taps += reversed(row) if number % 2 else row
        taps += [_FILLER] * (-len(taps) % self._unit_slots)
        units = np.reshape(taps, (-1, self._unit_slots))
        return np.hstack([units, np.full((len(units), self._filler_slots), _FILLER)]).ravel()
