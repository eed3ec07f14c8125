"""Convolution, pooling and resizing."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from armsdk.generate.kernels.c_text import braces
from armsdk.generate.kernels.formulas import require_real
from armsdk.generate.kernels.function import Function, UnsupportedCallError, View, merged_axes
from armsdk.generate.kernels.indexing import advanced_index
from armsdk.generate.kernels.registry import binds

Sizes = Sequence[int]

_AXES = 3  # As in window.h.
_MAX_REACH = 1 << 30  # Keeps positions within int32_t.
_BILINEAR, _NEAREST = 0, 1
_EDGES = ("ARMSDK_EDGE_ZEROS", "ARMSDK_EDGE_BORDER", "ARMSDK_EDGE_REFLECTION")


def _call(
    function: Function,
    kernel: str,
    views: Sequence[View],
    rank: int,
    geometry: Sequence[Sizes],
    *arguments: int | str,
) -> None:
    """The last `rank` axes of each view are spatial. Geometry is taps, step, padding, dilation."""
    out, x = views[:2]
    if not x.size or not 1 <= rank <= _AXES:
        raise UnsupportedCallError(f"an input of shape {x.shape}")
    settings = [list(sizes) * (rank if len(sizes) == 1 else 1) for sizes in geometry]
    axes = [braces([1, 1, "{0}", 1, 1, 0, 1])] * (_AXES - rank)
    for axis, *setting in zip(range(-rank, 0), *settings, strict=True):
        taps, step, padding, dilation = setting
        reach = out.shape[axis] * step + taps * dilation + padding
        if min(taps, padding) < 0 or min(step, dilation) < 1 or reach > _MAX_REACH:
            raise ValueError(f"a window has size, stride, padding and dilation {setting}")
        strides = braces(view.strides[axis] for view in views[:3])
        axes.append(braces([out.shape[axis], x.shape[axis], strides, *setting]))
    corners = [view[(..., *[0] * rank)] for view in views]
    planes = [corners[0], *(np.broadcast_to(view, corners[0].shape) for view in corners[1:])]
    walk = function.walk(planes, merged_axes(planes, range(planes[0].ndim)))
    window = function.struct("armsdk_window", planes=walk, axes=braces(axes))
    function.use("window.c")
    function.call(kernel, window, function.operands(planes), *arguments)


@binds("convolution.out")
def convolution(
    function: Function,
    x: View,
    weight: View,
    bias: View | None,
    steps: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    _output_padding: Sizes,
    groups: int,
) -> None:
    out, rank = function.out, weight.ndim - 2
    for view in (out, x, weight, bias):
        if view is not None and view.dtype != np.float32:
            raise UnsupportedCallError(f"{view.dtype} tensors")
    # These become [batch, group, channel, ...] and [group, output channel, input channel, ...].
    out, x = (view.reshape(view.shape[0], groups, -1, *view.shape[2:]) for view in (out, x))
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    if transposed:
        weight = weight.swapaxes(1, 2)
    if weight.shape[1:3] != (out.shape[2], x.shape[2]) or not out.ndim == x.ndim == rank + 3:
        raise ValueError("its weight does not match its input and output")
    offsets = function.optional(bias, 0)
    offsets = offsets.reshape(*([] if bias is None else [groups, -1]), *[1] * rank)
    channels = function.struct(
        "armsdk_filter",
        channels=x.shape[2],
        in_stride=x.strides[2],
        weight_stride=weight.strides[2],
        transposed=transposed,
    )
    views = [out, x[:, :, :1], weight[:, :, 0], offsets]
    geometry = [weight.shape[3:], steps, padding, dilation]
    _call(function, "armsdk_convolve", views, rank, geometry, channels)


def _max_pool(
    function: Function,
    x: View,
    taps: Sizes,
    steps: Sizes,
    padding: Sizes,
    dilation: Sizes,
    _ceil_mode: bool,
    *,
    rank: int,
) -> None:
    out, indices = function.outputs
    if (x.dtype, indices.dtype, indices.shape) != (out.dtype, np.dtype(np.int64), out.shape):
        raise ValueError("its outputs do not match its input")
    geometry = [taps, steps or taps, padding, dilation]
    _call(function, "armsdk_max_pool", [out, x, indices], rank, geometry)


def _average_pool(
    function: Function,
    x: View,
    taps: Sizes,
    steps: Sizes,
    padding: Sizes,
    _ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
    *,
    rank: int,
) -> None:
    require_real(function.out, x)
    geometry = [taps, steps or taps, padding, [1]]
    options = count_padding, int(np.int32(divisor or 0))
    _call(function, "armsdk_average_pool", [function.out, x], rank, geometry, *options)


def _adaptive_average_pool(function: Function, x: View, _size: Sizes, *, rank: int) -> None:
    _average_pool(function, x, [0], [1], [0], False, False, None, rank=rank)


def _adaptive_max_pool(function: Function, x: View, _size: Sizes, *, rank: int) -> None:
    _max_pool(function, x, [0], [1], [0], [1], False, rank=rank)


for _rank in (2, 3):
    binds(f"adaptive_max_pool{_rank}d.out")(partial(_adaptive_max_pool, rank=_rank))
    binds(f"max_pool{_rank}d_with_indices.out")(partial(_max_pool, rank=_rank))
    binds(f"avg_pool{_rank}d.out")(partial(_average_pool, rank=_rank))
    binds(f"_adaptive_avg_pool{_rank}d.out")(partial(_adaptive_average_pool, rank=_rank))


@binds("upsample_nearest2d.vec_out")
def resize_nearest(
    function: Function, x: View, _size: Sizes | None, factors: Sequence[float] | None
) -> None:
    sources = []
    for before, after, factor in _resized_axes(function, x, factors):
        # PyTorch finds the source in float32, and ignores the factor for these two sizes.
        exact = not factor or after in (before, 2 * before)
        scale = np.float32(before) / np.float32(after) if exact else np.float32(1 / factor)
        positions = np.minimum(np.floor(np.arange(after, dtype=np.float32) * scale), before - 1)
        sources.append(function.table(positions.astype(np.int16 if before < 1 << 15 else np.int32)))
    rows, columns = sources
    advanced_index(function, "GATHER", function.out, x, [None, None, rows[:, None], columns])


@binds("upsample_bilinear2d.vec_out")
def resize_bilinear(
    function: Function,
    x: View,
    _size: Sizes | None,
    align_corners: bool,
    factors: Sequence[float] | None,
) -> None:
    require_real(function.out, x)
    scales, shifts = [0.0], [0.0]
    for before, after, factor in _resized_axes(function, x, factors):
        if align_corners:
            scales.append((before - 1) / (after - 1) if after > 1 else 0.0)
        else:
            scales.append(1 / factor if factor and after != before else before / after)
        shifts.append(0.0 if align_corners else (scales[-1] - 1) / 2)
    sampling = function.struct("armsdk_sampling", scale=braces(scales), shift=braces(shifts))
    _call(function, "armsdk_interpolate", [function.out, x], 2, [[2], [1], [0], [1]], sampling)


def _resized_axes(
    function: Function, x: View, factors: Sequence[float] | None
) -> list[tuple[int, int, float]]:
    """The length before and after, and the scale factor or 0, for the height and the width."""
    if any(not 0 < factor < 1e9 for factor in factors or ()):
        raise ValueError(f"its scale factors are {factors}")
    return list(zip(x.shape[2:], function.out.shape[2:], factors or (0, 0), strict=True))


@binds("grid_sampler_2d.out")
def grid_sample(
    function: Function, x: View, grid: View, interpolation: int, edge: int, align_corners: bool
) -> None:
    require_real(function.out, x, grid)
    if interpolation not in (_BILINEAR, _NEAREST):
        raise UnsupportedCallError("bicubic interpolation")
    sources = [x[:, :, 0, 0, None, None], grid[:, None, :, :, 0], grid[:, None, :, :, 1]]
    views = [function.out, *(np.broadcast_to(view, function.out.shape) for view in sources)]
    _, _, height, width = x.shape
    settings = function.struct(
        "armsdk_grid",
        lengths=braces([width, height]),
        strides=braces([x.strides[3], x.strides[2]]),
        edge=_EDGES[edge],
        nearest=interpolation == _NEAREST,
        align_corners=align_corners,
    )
    function.use("grid_sample.c")
    walk = function.define_walk(views, merged_axes(views, range(4)))
    function.call("armsdk_grid_sample", walk, function.operands(views), settings)
