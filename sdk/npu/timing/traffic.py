"""Counts the beats and bursts in which an operation's data crosses the NPU's ports."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from armsdk.npu.bits import ceil_div
from armsdk.npu.feature_map import BRICK
from armsdk.npu.operations import BlockOperation, Map, Transfer, Unit

Lengths = Mapping[int, int]  # How many pieces there are of each length.


class Flow(NamedTuple):
    """Data that moves in runs of consecutive bytes."""

    region: int = 0
    beats: float = 0
    runs: float = 0

    def times(self, factor: float) -> "Flow":
        return Flow(self.region, self.beats * factor, self.runs * factor)


def _runs_of(region: int, runs: Iterable[tuple[int, float, int]], beat: int) -> Flow:
    """Each run is its bytes, how often it comes, and a number that divides its addresses."""
    beats = count = 0.0
    for size, times, alignment in runs:
        step = math.gcd(alignment, beat)
        beats += times * (ceil_div(size, step) * step + beat - step) / beat
        count += times
    return Flow(region, beats, count)


def cut(size: int, block: int) -> Lengths:
    whole, rest = divmod(size, block)
    return {length: count for length, count in ((block, whole), (rest, 1)) if length and count}


def read_by_blocks(op: BlockOperation, depths: Lengths, beat: int) -> Flow:
    """One pass over the input. Neighbouring blocks each read the border that they share."""
    rows, columns = (
        _spans(
            op.shape[axis],
            op.block[axis],
            op.kernel.stride[axis],
            (op.kernel.size[axis] - 1) * op.kernel.dilation[axis] + 1,
            op.padding[axis],
            op.input.shape[axis],
            op.upscale,
        )
        for axis in (0, 1)
    )
    return moved(op.input, sum(size * count for size, count in rows.items()), columns, depths, beat)


def streamed(op: BlockOperation, operand: Map, beat: int) -> Flow:
    """An operand that is read once. One that is broadcast is read again for each block."""
    if op.unit is Unit.RESIZE:
        height, width, depth = operand.shape
        return moved(operand, max(height, op.shape[0]) * 2, {width: 1}, cut(depth, BRICK), beat)
    rows, columns, depths = (
        cut(size, block) if own == size else {1: ceil_div(size, block)}
        for own, size, block in zip(operand.shape, op.shape, op.block, strict=True)
    )
    return moved(operand, sum(size * count for size, count in rows.items()), columns, depths, beat)


def written(op: BlockOperation, beat: int) -> Flow:
    """The output stage finishes one brick of a pixel's channels at a time."""
    height, width, depth = op.output.shape
    _, columns, channels = (op.block[axis] for axis in op.axes)
    return moved(op.output, height, cut(width, columns), cut(depth, min(BRICK, channels)), beat)


def transferred(op: Transfer, beat: int) -> Flow:
    planes, rows, length = op.shape
    return _runs_of(op.source.region, [(length, planes * rows, op.source.pattern.address)], beat)


def moved(source: Map, rows: int, columns: Lengths, depths: Lengths, beat: int) -> Flow:
    if not source.pieces:
        return Flow()
    pattern, item = source.pieces[0][1], source.item_bytes
    stride_y, stride_x = pattern.strides[:2]
    if source.is_bricked:
        bricks = sum(ceil_div(depth, BRICK) * count for depth, count in depths.items())
        runs = [(size * BRICK * item, rows * bricks * n, beat) for size, n in columns.items()]
        return _runs_of(source.region, runs, beat)
    alignment = math.gcd(pattern.address, stride_y * (rows > 1), stride_x * (source.shape[1] > 1))
    if list(depths) == [source.shape[2]] and stride_x == source.shape[2] * item:
        passes = rows * depths[source.shape[2]]
        runs = [(size * stride_x, passes * n, alignment) for size, n in columns.items()]
    else:
        pixels = rows * sum(size * count for size, count in columns.items())
        runs = [(size * item, pixels * n, alignment) for size, n in depths.items()]
    return _runs_of(source.region, runs, beat)


@lru_cache(4096)
def _spans(
    outputs: int, block: int, stride: int, reach: int, padding: int, inputs: int, upscale: int
) -> Lengths:
    """What each block along one axis reads of the input."""
    lengths: Counter[int] = Counter()
    for first in range(0, outputs, block):
        last = min(first + block, outputs) - 1
        start, end = first * stride - padding, last * stride - padding + reach
        lengths[min(ceil_div(end, upscale), inputs) - max(start, 0) // upscale] += 1
    return {length: count for length, count in lengths.items() if length > 0}
