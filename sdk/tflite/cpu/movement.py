"""Operators that only move elements, whatever their type."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from armsdk.program import plan
from armsdk.tflite.cpu.codes import real_values, stored_as
from armsdk.tflite.cpu.rules import computes, fixed, fixed_axis
from armsdk.tflite.graph import VIEWS, Operator, Tensor
from armsdk.tflite.steps import Steps, view

_MIRROR_MODES = ("reflect", "symmetric")


def _take(steps: Steps, value: plan.Tensor, axis: int, positions: ArrayLike) -> plan.Tensor:
    chosen = np.asarray(positions, np.int64)
    shape = [*value.shape[:axis], len(chosen), *value.shape[axis + 1 :]]
    if np.array_equal(chosen, np.arange(value.shape[axis])):
        return value
    if len(chosen) and (np.diff(chosen) == 1).all():
        bounds = int(chosen[0]), int(chosen[-1]) + 1, 1
        return steps.call("slice_copy.Tensor_out", value, axis, *bounds, shape=shape)
    index = steps.constant(chosen, np.int64)
    return steps.call("index_select.out", value, axis, index, shape=shape)


def _take_each(steps: Steps, value: plan.Tensor, positions: Sequence[ArrayLike]) -> plan.Tensor:
    for axis, chosen in enumerate(positions):
        value = _take(steps, value, axis, chosen)
    return value


def pad(
    steps: Steps, value: plan.Tensor, pairs: Sequence[Sequence[int]], fill: float
) -> plan.Tensor:
    if not np.any(pairs):
        return value
    shape = [size + sum(pair) for size, pair in zip(value.shape, pairs, strict=True)]
    amounts = tuple(amount for pair in reversed(pairs) for amount in pair)
    return steps.call("constant_pad_nd.out", value, amounts, fill, shape=shape)


@computes(*VIEWS)
def reshape(steps: Steps, _: Operator, x: Tensor, *_shape: Tensor) -> plan.Tensor:
    return steps[x]


@computes("TRANSPOSE")
def transpose(steps: Steps, _: Operator, x: Tensor, axes: Tensor) -> plan.Tensor:
    return steps.permute(steps[x], [axis % len(x.shape) for axis in fixed(axes)])


@computes("CONCATENATION", "PACK")
def concatenate(steps: Steps, operator: Operator, *parts: Tensor) -> plan.Tensor:
    output = operator.output
    axis = operator.option("axis") % len(output.shape)
    shape = [-1 if other == axis else size for other, size in enumerate(output.shape)]
    values = (
        steps[x] if x.grid == output.grid else stored_as(steps, real_values(steps, x), output)
        for x in parts
    )
    return steps.call("cat.out", tuple(view(x, shape) for x in values), axis, shape=output.shape)


@computes("SPLIT", "SPLIT_V", "UNPACK")
def split(steps: Steps, operator: Operator, *inputs: Tensor) -> list[plan.Tensor]:
    x = inputs[1 if operator.kind == "SPLIT" else 0]
    if operator.kind == "UNPACK":
        axis, sizes = operator.option("axis") % len(x.shape), [1] * len(operator.outputs)
    else:
        axis = fixed_axis(inputs[0 if operator.kind == "SPLIT" else 2], len(x.shape))
        sizes = [output.shape[axis] for output in operator.outputs]
    parts = np.split(np.arange(x.shape[axis]), np.cumsum(sizes)[:-1])
    return [_take(steps, steps[x], axis, part) for part in parts]


@computes("SLICE")
def box(steps: Steps, operator: Operator, x: Tensor, begin: Tensor, _size: Tensor) -> plan.Tensor:
    spans = zip(fixed(begin), operator.output.shape, strict=True)
    return _take_each(steps, steps[x], [start + np.arange(size) for start, size in spans])


@computes("STRIDED_SLICE")
def strided_slice(steps: Steps, operator: Operator, x: Tensor, *bounds: Tensor) -> plan.Tensor:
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
    return _take_each(steps, steps[x], positions)


@computes("PAD", "PADV2")
def pad_constant(
    steps: Steps, _: Operator, x: Tensor, pairs: Tensor, value: Tensor | None = None
) -> plan.Tensor:
    zero = x.zero_points[0] if x.scales else 0
    return pad(steps, steps[x], fixed(pairs), np.ravel(fixed(value)).item() if value else zero)


@computes("MIRROR_PAD")
def pad_mirrored(steps: Steps, operator: Operator, x: Tensor, pairs: Tensor) -> plan.Tensor:
    mode = _MIRROR_MODES[operator.option("mode")]
    axes = zip(x.shape, fixed(pairs), strict=True)
    positions = [np.pad(np.arange(size), pair, mode) for size, pair in axes]  # type: ignore[call-overload]
    return _take_each(steps, steps[x], positions)


@computes("TILE", "BROADCAST_TO")
def tile(steps: Steps, operator: Operator, x: Tensor, _repeats: Tensor) -> plan.Tensor:
    shape = operator.output.shape
    sizes = (1,) * (len(shape) - len(x.shape)) + x.shape
    repeats = tuple(after // before for before, after in zip(sizes, shape, strict=True))
    return steps.call("repeat.out", steps[x], repeats, shape=shape)


@computes("REVERSE_V2")
def reverse(steps: Steps, _: Operator, x: Tensor, axes: Tensor) -> plan.Tensor:
    return steps.call("flip.out", steps[x], tuple(np.ravel(fixed(axes)).tolist()))


@computes("GATHER", "EMBEDDING_LOOKUP")
def gather(steps: Steps, operator: Operator, *inputs: Tensor) -> plan.Tensor:
    x, positions = inputs if operator.kind == "GATHER" else inputs[::-1]
    if operator.option("batchDims"):
        raise ValueError("it has batch dimensions")
    axis = operator.option("axis") % len(x.shape)
    index = view(steps.cast(steps[positions], np.int64), [-1])
    shape = [*x.shape[:axis], index.count, *x.shape[axis + 1 :]]
    table = steps[x] if x.dtype == operator.output.dtype else real_values(steps, x)
    return steps.call("index_select.out", table, axis, index, shape=shape)


@computes("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def regroup(steps: Steps, operator: Operator, x: Tensor) -> plan.Tensor:
    block = operator.option("blockSize")
    batch, height, width, _ = x.shape
    if operator.kind == "DEPTH_TO_SPACE":
        shape = [batch * height, width, block, -1]
    else:
        shape = [batch * height // block, block, width // block, -1]
    return steps.permute(view(steps[x], shape), [0, 2, 1, 3])


@computes("SPACE_TO_BATCH_ND")
def space_to_batch(
    steps: Steps, _: Operator, x: Tensor, block: Tensor, pairs: Tensor
) -> plan.Tensor:
    down, across = (*fixed(block), 1)[:2]
    zero = x.zero_points[0] if x.scales else 0
    value = pad(steps, steps[x], [(0, 0), *fixed(pairs), (0, 0)], zero)
    batch, height, *_widths, depth = value.shape
    blocks = view(value, [batch, height // down, down, -1, across, depth])
    return steps.permute(blocks, [2, 4, 0, 1, 3, 5])


@computes("BATCH_TO_SPACE_ND")
def batch_to_space(
    steps: Steps, operator: Operator, x: Tensor, block: Tensor, crops: Tensor
) -> plan.Tensor:
    down, across = (*fixed(block), 1)[:2]
    batch, *sizes, depth = operator.output.shape
    blocks = view(steps[x], [down, across, batch, x.shape[1], -1, depth])
    value = view(steps.permute(blocks, [2, 3, 0, 4, 1, 5]), [batch, x.shape[1] * down, -1, depth])
    kept = [start + np.arange(size) for (start, _), size in zip(fixed(crops), sizes, strict=True)]
    return _take_each(steps, value, [np.arange(batch), *kept])


@computes("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(steps: Steps, operator: Operator, x: Tensor, _size: Tensor) -> plan.Tensor:
    corners, centres = operator.option("alignCorners"), operator.option("halfPixelCenters")
    positions = [list(range(x.shape[0]))]
    for before, after in zip(x.shape[1:3], operator.output.shape[1:3], strict=True):
        ends = corners and after > 1
        scale = np.float32(before - ends) / np.float32(after - ends)
        places = (np.arange(after, dtype=np.float32) + centres / 2) * scale
        positions.append([min(math.floor(p + corners / 2), before - 1) for p in places.tolist()])
    return _take_each(steps, steps[x], positions)
