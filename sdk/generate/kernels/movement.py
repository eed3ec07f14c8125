"""Operators that only move, cast or fill elements. Each is a few copies between views."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from armsdk.generate.kernels.c_text import Number
from armsdk.generate.kernels.formulas import Operand, assign
from armsdk.generate.kernels.function import (
    Function,
    UnsupportedCallError,
    View,
    merged_axes,
)
from armsdk.generate.kernels.registry import binds

_MAX_BLOCKS = 64


def cut(x: View, axis: int, part: slice | int) -> View:
    """Index one axis. The result is a view even if no axis is left."""
    index: tuple[Any, ...] = (*[slice(None)] * normalize_axis_index(axis, x.ndim), part, ...)
    view: View = x[index]
    return view


def _fill_output(function: Function, source: View, output: int = 0) -> None:
    out = function.outputs[output]
    if source.shape != out.shape:
        raise ValueError(f"its result has shape {source.shape}, and its output {out.shape}")
    assign(function, out, source)


@binds(
    "_to_copy.out",
    "alias_copy.out",
    "clone.out",
    "detach_copy.out",
    "expand_copy.out",
    "lift_fresh_copy.out",
    "dim_order_ops::_clone_dim_order.out",
    "dim_order_ops::_to_dim_order_copy.out",
)
def copy(function: Function, x: View, *_: object) -> None:
    """The output states the type, the shape and the dimension order that the arguments ask for."""
    assign(function, function.out, x)


@binds("copy.out", "fill.Scalar_out", "fill.Tensor_out", "full.out", "full_like.out")
def overwrite(function: Function, _shaped_like: object, source: Operand, *_: object) -> None:
    assign(function, function.out, source)


@binds("scalar_tensor.out")
def scalar_tensor(function: Function, value: Number) -> None:
    assign(function, function.out, value)


@binds("zeros.out", "zeros_like.out", "empty.out", "dim_order_ops::_empty_dim_order.out")
def zeros(function: Function, *_: object) -> None:
    assign(function, function.out, 0)


@binds("ones.out", "ones_like.out")
def ones(function: Function, *_: object) -> None:
    assign(function, function.out, 1)


@binds("eye.out", "eye.m_out")
def identity_matrix(function: Function, *_: int) -> None:
    assign(function, function.out, 0)
    assign(function, function.out.diagonal(), 1)


@binds(
    "view_copy.out",
    "squeeze_copy.out",
    "squeeze_copy.dim_out",
    "squeeze_copy.dims_out",
    "unsqueeze_copy.out",
)
def reshape(function: Function, x: View, *_: object) -> None:
    out = function.out
    if x.size != out.size or x.dtype != out.dtype:
        raise ValueError(f"{x.dtype} {x.shape} cannot be viewed as {out.dtype} {out.shape}")
    if x.flags.c_contiguous:
        assign(function, out, x.reshape(out.shape))
    elif out.flags.c_contiguous:
        assign(function, out.reshape(x.shape), x)
    else:
        walks = [function.define_walk([v], merged_axes([v], range(v.ndim))) for v in (out, x)]
        function.use("copy.c")
        function.call("armsdk_reshape", *walks, function.operands([out, x]))


@binds("permute_copy.out")
def permute(function: Function, x: View, axes: tuple[int, ...]) -> None:
    _fill_output(function, x.transpose(axes))


@binds("transpose_copy.int_out")
def transpose(function: Function, x: View, first: int, second: int) -> None:
    _fill_output(function, x.swapaxes(first, second) if x.ndim else x)


@binds("t_copy.out")
def transpose_matrix(function: Function, x: View) -> None:
    _fill_output(function, x.T)


@binds("slice_copy.Tensor_out")
def slice_copy(function: Function, x: View, axis: int, *bounds: int | None) -> None:
    _fill_output(function, cut(x, axis, slice(*bounds)))


@binds("narrow_copy.out")
def narrow(function: Function, x: View, axis: int, start: int, length: int) -> None:
    _fill_output(function, cut(cut(x, axis, slice(start, None)), axis, slice(length)))


@binds("select_copy.int_out")
def select(function: Function, x: View, axis: int, index: int) -> None:
    _fill_output(function, cut(x, axis, index))


@binds("slice_scatter.out")
def slice_scatter(function: Function, x: View, part: View, axis: int, *bounds: int | None) -> None:
    _fill_output(function, x)
    assign(function, cut(function.out, axis, slice(*bounds)), part)


@binds("select_scatter.out")
def select_scatter(function: Function, x: View, part: View, axis: int, index: int) -> None:
    _fill_output(function, x)
    assign(function, cut(function.out, axis, index), part)


@binds("split_copy.Tensor_out", "split_with_sizes_copy.out")
def split(function: Function, x: View, _sizes: object, axis: int) -> None:
    ends = np.cumsum([out.shape[axis] for out in function.outputs])
    for output, part in enumerate(np.split(x, ends[:-1], axis)):
        _fill_output(function, part, output)


@binds("unbind_copy.int_out")
def unbind(function: Function, x: View, axis: int) -> None:
    for output in range(len(function.outputs)):
        _fill_output(function, cut(x, axis, output), output)


@binds("cat.out")
def concatenate(function: Function, parts: Sequence[View], axis: int) -> None:
    parts = [part for part in parts if part.size]  # An empty part may have any rank.
    lengths = [part.shape[axis] for part in parts]
    if sum(lengths) != function.out.shape[axis]:
        raise ValueError("its parts do not add up to its output")
    places = np.split(function.out, np.cumsum(lengths)[:-1], axis)
    for place, part in zip(places, parts, strict=True):
        assign(function, place, part)


@binds("stack.out")
def stack(function: Function, parts: Sequence[View], axis: int) -> None:
    concatenate(function, [np.expand_dims(part, axis) for part in parts], axis)


@binds("flip.out")
def flip(function: Function, x: View, axes: tuple[int, ...]) -> None:
    _fill_output(function, np.flip(x, axes) if x.ndim else x)


@binds("roll.out")
def roll(function: Function, x: View, shifts: tuple[int, ...], axes: tuple[int, ...]) -> None:
    out = function.out
    if not axes:
        if not (x.flags.c_contiguous and out.flags.c_contiguous):
            raise UnsupportedCallError("no dims, on a tensor that is not contiguous")
        x, out, axes = x.reshape(-1), out.reshape(-1), (0,)
    totals = [0] * x.ndim
    for shift, axis in zip(shifts, axes, strict=True):
        totals[axis] = (totals[axis] + shift) % x.shape[axis]
    halves = [
        [(slice(n, None), slice(-n)), (slice(n), slice(-n, None))] if n else [(slice(None),) * 2]
        for n in totals
    ]
    _copy_blocks(function, out, x, halves)


@binds("repeat.out")
def repeat(function: Function, x: View, repeats: tuple[int, ...]) -> None:
    shape = (1,) * (len(repeats) - x.ndim) + x.shape
    tiles = function.out.reshape([n for pair in zip(repeats, shape, strict=True) for n in pair])
    assign(function, tiles, x.reshape([n for length in shape for n in (1, length)]))


@binds("diagonal_copy.out")
def diagonal(function: Function, x: View, offset: int, first: int, second: int) -> None:
    _fill_output(function, x.diagonal(offset, first, second))


@binds("unfold_copy.out")
def unfold(function: Function, x: View, axis: int, size: int, step: int) -> None:
    windows = sliding_window_view(x, size, axis)
    _fill_output(function, cut(windows, axis % x.ndim, slice(None, None, step)))


@binds("as_strided_copy.out")
def strided(
    function: Function, x: View, shape: Sequence[int], strides: Sequence[int], offset: int | None
) -> None:
    last = (offset or 0) + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if min([offset or 0, *strides]) < 0 or last >= x.size:
        raise ValueError("it reads outside its input")
    if not x.flags.c_contiguous:
        raise UnsupportedCallError("an input that is not contiguous")
    start = x.reshape(-1)[offset:]
    _fill_output(function, as_strided(start, shape, [step * x.itemsize for step in strides]))


@binds("pixel_shuffle.out")
def pixel_shuffle(function: Function, x: View, factor: int) -> None:
    assign(function, *_pixel_views(function.out, x, factor))


@binds("pixel_unshuffle.out")
def pixel_unshuffle(function: Function, x: View, factor: int) -> None:
    wide, deep = _pixel_views(x, function.out, factor)
    assign(function, deep, wide)


def _pixel_views(wide: View, deep: View, factor: int) -> tuple[View, View]:
    """View both as [..., channel, y, row in the block, x, column in the block]."""
    *leading, channels, _, _ = wide.shape
    height, width = deep.shape[-2:]
    blocks = deep.reshape(*leading, channels, factor, factor, height, width)
    return (
        wide.reshape(*leading, channels, height, factor, width, factor),
        np.moveaxis(blocks, (-4, -3), (-3, -1)),
    )


@binds("constant_pad_nd.out")
def pad_constant(function: Function, x: View, pads: Sequence[int], value: Number) -> None:
    assign(function, function.out, value)
    _pad(function, x, pads, lambda before, after, length: [])


@binds("reflection_pad1d.out", "reflection_pad2d.out", "reflection_pad3d.out")
def pad_reflection(function: Function, x: View, pads: Sequence[int]) -> None:
    def mirrors(before: int, after: int, length: int) -> list[slice]:
        if max(before, after) >= length:
            raise ValueError("its padding is wider than its input")
        return [slice(before, 0, -1), slice(-2, -2 - after, -1)]

    _pad(function, x, pads, mirrors)


@binds("replication_pad1d.out", "replication_pad2d.out", "replication_pad3d.out")
def pad_replication(function: Function, x: View, pads: Sequence[int]) -> None:
    _pad(function, x, pads, lambda before, after, length: [slice(1), slice(-1, None)])


def _pad(
    function: Function,
    x: View,
    pads: Sequence[int],
    margin_sources: Callable[[int, int, int], list[slice]],
) -> None:
    """Copy the input and, from the parts that `margin_sources` names, the margins around it."""
    pairs = [(0, 0)] * (x.ndim - len(pads) // 2)
    pairs += reversed(list(zip(pads[::2], pads[1::2], strict=True)))
    blocks = []
    for length, padded, (before, after) in zip(x.shape, function.out.shape, pairs, strict=True):
        if padded != before + length + after:
            raise ValueError("its padding does not give the shape of its output")
        # Negative padding crops.
        first, end = max(before, 0), padded - max(after, 0)
        axis_blocks = [(slice(first, end), slice(first - before, end - before))] * (first < end)
        if before > 0 or after > 0:
            margins = [(before, slice(first)), (after, slice(end, None))]
            sources = margin_sources(before, after, length)
            axis_blocks += [
                (margin, source)
                for (width, margin), source in zip(margins, sources, strict=False)
                if width > 0
            ]
        blocks.append(axis_blocks)
    _copy_blocks(function, function.out, x, blocks)


def _copy_blocks(
    function: Function, out: View, x: View, blocks: Sequence[Sequence[tuple[slice, ...]]]
) -> None:
    """Copy every combination of the (destination, source) ranges that are given for each axis."""
    if math.prod(map(len, blocks)) > _MAX_BLOCKS:
        raise UnsupportedCallError("that many axes at once")
    for block in itertools.product(*blocks):
        destination: tuple[Any, ...] = (*(pair[0] for pair in block), ...)
        source: tuple[Any, ...] = (*(pair[1] for pair in block), ...)
        assign(function, out[destination], x[source])
