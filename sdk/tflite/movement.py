"""What the operators that only move elements mean, in a few moves that the CPU and the NPU have."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armsdk.tflite.graph import VIEWS, Operator, Tensor
from armsdk.tflite.rules import RuleTable, fixed, fixed_axis

Held: TypeAlias = Any  # Whatever holds a tensor on that side. It has a `shape`.
Pairs: TypeAlias = Sequence[Sequence[int]]

_MIRROR_MODES = ("reflect", "symmetric")


class Moves(Protocol):
    def __getitem__(self, tensor: Tensor) -> Held: ...

    def on_grid_of(self, tensor: Tensor, operator: Operator) -> Held:
        """An operand that has another scale than the operator's result."""

    def view(self, value: Held, shape: Sequence[int]) -> Held:
        """One size may be -1."""

    def take(self, value: Held, axis: int, positions: Sequence[int]) -> Held: ...

    def permute(self, value: Held, axes: Sequence[int]) -> Held: ...

    def join(self, values: Sequence[Held], axis: int) -> Held: ...

    def repeat(self, value: Held, counts: Sequence[int]) -> Held: ...

    def padded(self, tensor: Tensor, pairs: Pairs, code: float) -> Held: ...


MOVEMENTS: RuleTable[Callable[..., Held]] = RuleTable()


def take_each(moves: Moves, value: Held, positions: Sequence[ArrayLike]) -> Held:
    for axis, chosen in enumerate(map(np.asarray, positions)):
        if not np.array_equal(chosen, np.arange(value.shape[axis])):
            value = moves.take(value, axis, chosen.tolist())
    return value


@MOVEMENTS.of(*VIEWS)
def reshape(moves: Moves, _: Operator, x: Tensor, *_shape: Tensor) -> Held:
    return moves[x]


@MOVEMENTS.of("TRANSPOSE")
def transpose(moves: Moves, _: Operator, x: Tensor, axes: Tensor) -> Held:
    return moves.permute(moves[x], [axis % len(x.shape) for axis in fixed(axes)])


@MOVEMENTS.of("CONCATENATION", "PACK")
def concatenate(moves: Moves, operator: Operator, *parts: Tensor) -> Held:
    output = operator.output
    axis = operator.option("axis") % len(output.shape)
    shape = [-1 if other == axis else size for other, size in enumerate(output.shape)]
    values = (moves[x] if x.grid == output.grid else moves.on_grid_of(x, operator) for x in parts)
    return moves.join([moves.view(value, shape) for value in values], axis)


@MOVEMENTS.of("SPLIT", "SPLIT_V", "UNPACK")
def split(moves: Moves, operator: Operator, *inputs: Tensor) -> list[Held]:
    x = inputs[1 if operator.kind == "SPLIT" else 0]
    if operator.kind == "UNPACK":
        axis, sizes = operator.option("axis") % len(x.shape), [1] * len(operator.outputs)
    else:
        axis = fixed_axis(inputs[0 if operator.kind == "SPLIT" else 2], len(x.shape))
        sizes = [output.shape[axis] for output in operator.outputs]
    whole = [np.arange(size) for size in x.shape[:axis]]
    parts = np.split(np.arange(x.shape[axis]), np.cumsum(sizes)[:-1])
    return [take_each(moves, moves[x], [*whole, part]) for part in parts]


@MOVEMENTS.of("SLICE")
def box(moves: Moves, operator: Operator, x: Tensor, begin: Tensor, _size: Tensor) -> Held:
    spans = zip(fixed(begin), operator.output.shape, strict=True)
    return take_each(moves, moves[x], [start + np.arange(size) for start, size in spans])


@MOVEMENTS.of("STRIDED_SLICE")
def strided_slice(moves: Moves, operator: Operator, x: Tensor, *bounds: Tensor) -> Held:
    positions: list[range] = []
    entries = list(zip(*map(fixed, bounds), strict=True))
    for entry, (begin, end, step) in enumerate(entries):
        masks = ("begin", "end", "ellipsis", "newAxis", "shrinkAxis")
        open_begin, open_end, is_ellipsis, is_new, shrinks = (
            operator.option(f"{mask}Mask") >> entry & 1 for mask in masks
        )
        if is_ellipsis:
            later = len(entries) - entry - 1 - (operator.option("newAxisMask") >> entry).bit_count()
            positions += map(range, x.shape[len(positions) : len(x.shape) - later])
        elif not is_new:
            whole = range(x.shape[len(positions)])
            end += begin if operator.option("offset") else 0
            first = None if open_begin else begin
            cut = whole[first:][:1] if shrinks else whole[first : None if open_end else end : step]
            positions.append(cut)
    return take_each(moves, moves[x], positions)


@MOVEMENTS.of("PAD", "PADV2")
def pad(moves: Moves, _: Operator, x: Tensor, pairs: Tensor, fill: Tensor | None = None) -> Held:
    return moves.padded(x, fixed(pairs), np.ravel(fixed(fill)).item() if fill else x.zero_point)


@MOVEMENTS.of("MIRROR_PAD")
def pad_mirrored(moves: Moves, operator: Operator, x: Tensor, pairs: Tensor) -> Held:
    mode = _MIRROR_MODES[operator.option("mode")]
    axes = zip(x.shape, fixed(pairs), strict=True)
    positions = [np.pad(np.arange(size), pair, mode) for size, pair in axes]  # type: ignore[call-overload]
    return take_each(moves, moves[x], positions)


@MOVEMENTS.of("TILE", "BROADCAST_TO")
def tile(moves: Moves, operator: Operator, x: Tensor, _repeats: Tensor) -> Held:
    shape = operator.output.shape
    sizes = (1,) * (len(shape) - len(x.shape)) + x.shape
    counts = [after // before for before, after in zip(sizes, shape, strict=True)]
    return moves.repeat(moves.view(moves[x], sizes), counts)


@MOVEMENTS.of("REVERSE_V2")
def reverse(moves: Moves, _: Operator, x: Tensor, axes: Tensor) -> Held:
    chosen = np.ravel(fixed(axes)) % len(x.shape)
    positions = [np.arange(size)[:: -1 if i in chosen else 1] for i, size in enumerate(x.shape)]
    return take_each(moves, moves[x], positions)


@MOVEMENTS.of("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def regroup(moves: Moves, operator: Operator, x: Tensor) -> Held:
    block = operator.option("blockSize")
    batch, height, width, _ = x.shape
    if operator.kind == "DEPTH_TO_SPACE":
        shape = [batch * height, width, block, -1]
    else:
        shape = [batch * height // block, block, width // block, -1]
    return moves.permute(moves.view(moves[x], shape), [0, 2, 1, 3])


@MOVEMENTS.of("SPACE_TO_BATCH_ND")
def space_to_batch(moves: Moves, _: Operator, x: Tensor, block: Tensor, pairs: Tensor) -> Held:
    down, across = (*fixed(block), 1)[:2]
    value = moves.padded(x, [(0, 0), *fixed(pairs), (0, 0)], x.zero_point)
    batch, height, *_widths, depth = value.shape
    blocks = moves.view(value, [batch, height // down, down, -1, across, depth])
    return moves.permute(blocks, [2, 4, 0, 1, 3, 5])


@MOVEMENTS.of("BATCH_TO_SPACE_ND")
def batch_to_space(
    moves: Moves, operator: Operator, x: Tensor, block: Tensor, crops: Tensor
) -> Held:
    down, across = (*fixed(block), 1)[:2]
    batch, *sizes, depth = operator.output.shape
    blocks = moves.view(moves[x], [down, across, batch, x.shape[1], -1, depth])
    value = moves.permute(blocks, [2, 3, 0, 4, 1, 5])
    value = moves.view(value, [batch, x.shape[1] * down, -1, depth])
    kept = [start + np.arange(size) for (start, _), size in zip(fixed(crops), sizes, strict=True)]
    return take_each(moves, value, [np.arange(batch), *kept])


@MOVEMENTS.of("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(moves: Moves, operator: Operator, x: Tensor, _size: Tensor) -> Held:
    return take_each(moves, moves[x], [range(x.shape[0]), *nearest_positions(operator)])


def nearest_positions(resize: Operator) -> list[list[int]]:
    """The rows and the columns that a nearest-neighbour resize reads."""
    corners, centres = resize.option("alignCorners"), resize.option("halfPixelCenters")
    positions = []
    for before, after in zip(resize.operands[0].shape[1:3], resize.output.shape[1:3], strict=True):
        ends = corners and after > 1
        scale = np.float32(before - ends) / np.float32(after - ends)
        places = (np.arange(after, dtype=np.float32) + centres / 2) * scale
        positions.append([min(math.floor(p + corners / 2), before - 1) for p in places.tolist()])
    return positions
