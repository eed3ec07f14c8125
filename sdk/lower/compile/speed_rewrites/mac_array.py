"""How well a convolution fills the MAC array: a cheap test of which rewrites are worth a compile.

The array works on whole blocks of pixels, output channels, input channels and kernel taps. What
falls short of a block costs as much as the whole of it.
"""

import math
from collections.abc import Sequence

from armsdk.spec.npu import Family, Npu

# The output stage makes one value in the time of 64 products, on every NPU.
_LEAST_PRODUCTS = 64
# With fewer pixels than this, the array waits for the weight decoder.
_LEAST_PIXELS = 16
_LARGEST_KERNEL = 8
_TAPS_AT_ONCE = 4
_CHANNELS_AT_ONCE = 8

# The rows, columns and channels of the output that one step can cover, by the number of MACs.
_U55_BLOCKS = {32: (1, 1, 4), 64: (1, 1, 8), 128: (1, 2, 8), 256: (2, 2, 8), 512: (2, 2, 16)}
_U85_BLOCKS = {
    128: [(1, 2, 8)],
    256: [(1, 4, 8), (2, 2, 8)],
    512: [(1, 4, 16), (2, 2, 16)],
    1024: [(2, 2, 32), (1, 4, 32), (2, 4, 16)],
    2048: [(2, 2, 64), (1, 4, 64), (4, 4, 16)],
}


def convolution_cycles(npu: Npu, output: Sequence[int], kernel: Sequence[int], depth: int) -> float:
    """For an output of this NHWC shape, from an input of `depth` channels."""
    taps = math.prod(kernel)
    by_taps = _round_up(depth, _CHANNELS_AT_ONCE) * _padded_taps(kernel)
    if npu.family is Family.U85:
        by_depth = _round_up(depth, 64) * taps
        slots = taps // 5 * 5 + max(taps % 5, 2)
        products = by_taps if _round_up(depth, 16) * slots <= by_depth else by_depth
    else:
        products = min(by_taps, _round_up(depth, 32) * taps)
    return _padded_outputs(npu, output) * max(products, _LEAST_PRODUCTS) / npu.macs


def depthwise_cycles(npu: Npu, output: Sequence[int], kernel: Sequence[int]) -> float:
    """Each output has one input channel, and leaves the other multipliers of its row idle."""
    return convolution_cycles(npu, output, kernel, 1)


def is_worth_trying(before: float, after: float) -> bool:
    """The test is rough, so it must promise a clear gain."""
    return after < 0.85 * before and before - after > 500


def _padded_taps(kernel: Sequence[int]) -> int:
    """A large kernel runs in parts."""
    rows, columns = (
        [min(_LARGEST_KERNEL, length - start) for start in range(0, length, _LARGEST_KERNEL)]
        for length in kernel
    )
    return sum(_round_up(y * x, _TAPS_AT_ONCE) for y in rows for x in columns)


def _padded_outputs(npu: Npu, output: Sequence[int]) -> int:
    batch, height, width, depth = output
    blocks = _U85_BLOCKS[npu.macs] if npu.family is Family.U85 else [_U55_BLOCKS[npu.macs]]
    return batch * min(
        max(_round_up(height, y) * _round_up(width, x), _LEAST_PIXELS) * _round_up(depth, z)
        for y, x, z in blocks
    )


def _round_up(number: int, step: int) -> int:
    return number + -number % step
