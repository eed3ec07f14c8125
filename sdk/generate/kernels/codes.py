"""Binders for the kernels that each do a run of calls on int8 codes; see program/fused.py."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from armsdk.generate.kernels.c_text import braces
from armsdk.generate.kernels.function import Function, View, merged_axes
from armsdk.generate.kernels.loops import Loops
from armsdk.generate.kernels.registry import binds

Numbers: TypeAlias = Sequence[int]


def _pointer(function: Function, view: View, dtype: type[np.generic], *shape: int) -> str:
    if (
        view.dtype != dtype
        or not view.flags.c_contiguous
        or view.size != np.prod(shape or view.shape)
    ):
        raise ValueError("its tensors do not match in type or size")
    return function.pointer(view)


def _codes(zeros: Numbers, result: Numbers) -> str:
    (left, right), (out, low, high) = zeros, result
    return braces([left, right, out, low, high])


def _window(function: Function, x: View, out: View, **fields: str | int) -> str:
    function.use("codes_layers.c")
    sizes = {"in": braces(x.shape[1:3]), "out": braces(out.shape[1:3])}
    depths = {"in_depth": x.shape[3], "out_depth": out.shape[3]}
    if len(x) != len(out):
        raise ValueError("its tensors do not match in size")
    return function.struct("armsdk_codes_layer", batches=len(x), **sizes, **depths, **fields)


def _layer(
    function: Function,
    kernel: str,
    images: tuple[View, View],
    weights: View,
    scales: Sequence[View | None],
    stride: Numbers = (1, 1),
    dilation: Numbers = (1, 1),
    **fields: str | int,
) -> None:
    """`weights` end in their taps and the input's channels."""
    (x, out), taps = images, weights.shape[-3:-1]
    reach = np.subtract(out.shape[1:3], 1) * stride + np.subtract(taps, 1) * dilation
    if (
        min(*stride, *dilation) < 1
        or (reach >= x.shape[1:3]).any()
        or weights.shape[-1] != x.shape[3]
    ):
        raise ValueError("its windows do not lie inside its input")
    geometry = {"taps": braces(taps), "stride": braces(stride), "dilation": braces(dilation)}
    layer = _window(function, x, out, **geometry, **fields)
    each = ("0" if v is None else _pointer(function, v, np.int32, out.shape[3]) for v in scales)
    tensors = (_pointer(function, view, np.int8) for view in (out, x, weights))
    function.call(kernel, layer, *tensors, f"&(const armsdk_codes_scales){braces(each)}")


@binds("armsdk::matmul.out")
def matrix_product(
    function: Function,
    x: View,
    y: View,
    bias: View | None,
    multipliers: View,
    shifts: View,
    zeros: Numbers,
    result: Numbers,
    round_twice: bool,
) -> None:
    """Both are summed over their last axis."""
    *_, columns, depth = y.shape
    weights = y.reshape(-1, columns, 1, 1, depth)
    left = x.reshape(len(weights), 1, -1, depth)
    _layer(
        function,
        "armsdk_codes_convolve",
        (left, function.out.reshape(*left.shape[:3], columns)),
        weights,
        (bias, multipliers, shifts),
        codes=_codes(zeros, result),
        weights_step=weights[0].size,
        round_twice=round_twice,
    )


def _convolution(
    kernel: str,
    filters_axis: int,
    function: Function,
    x: View,
    weights: View,
    bias: View | None,
    multipliers: View,
    shifts: View,
    zeros: Numbers,
    result: Numbers,
    stride: Numbers,
    dilation: Numbers,
) -> None:
    if weights.ndim != 4 or weights.shape[filters_axis] != function.out.shape[3]:
        raise ValueError("its tensors do not match in size")
    operands = (x, function.out), weights, (bias, multipliers, shifts), stride, dilation
    _layer(function, kernel, *operands, codes=_codes(zeros, result), round_twice=True)


binds("armsdk::convolution.out")(partial(_convolution, "armsdk_codes_convolve", 0))
binds("armsdk::depthwise_convolution.out")(partial(_convolution, "armsdk_codes_depthwise", 3))


def _pool(
    averages: bool,
    function: Function,
    x: View,
    taps: Numbers,
    stride: Numbers,
    before: Numbers,
    result: Numbers,
) -> None:
    out = function.out
    last = np.subtract(out.shape[1:3], 1) * stride - before
    if min(stride) < 1 or (last >= x.shape[1:3]).any() or (np.less_equal(taps, before)).any():
        raise ValueError("a window lies outside its input")
    if x.shape[3] != out.shape[3]:
        raise ValueError("its tensors do not match in size")
    geometry = {"taps": braces(taps), "stride": braces(stride), "before": braces(before)}
    layer = _window(function, x, out, codes=_codes((0, 0), result), **geometry)
    tensors = (_pointer(function, view, np.int8) for view in (out, x))
    function.call("armsdk_codes_pool", layer, *tensors, averages)


binds("armsdk::average_pool.out")(partial(_pool, True))
binds("armsdk::max_pool.out")(partial(_pool, False))


def _combine(
    operation: str,
    function: Function,
    x: View,
    y: View,
    zeros: Numbers,
    scales: Numbers,
    result: Numbers,
) -> None:
    """The kernel takes the last axis, along which each operand is dense or one element."""
    out = function.out
    if any(view.dtype != np.int8 or not view.flags.c_contiguous for view in (out, x, y)):
        raise ValueError("its tensors are not dense int8")
    views = [out, *(np.broadcast_to(view, out.shape) for view in (x, y))]
    *outer, (count, _, left_step, right_step) = merged_axes(views, range(out.ndim)) or [
        (1, 1, 1, 1)
    ]
    pair = function.struct(
        "armsdk_codes_pair",
        codes=_codes(zeros, result),
        operation=f"ARMSDK_CODES_{operation.upper()}",
        scales=braces(map(braces, np.reshape(scales, (3, 2)))),
        count=count,
        left_repeats=not left_step,
        right_repeats=not right_step,
    )
    function.use("codes_elementwise.c")
    loops = Loops(function, views, outer)
    places = ", ".join(f"&{loops.load(operand)}" for operand in range(len(views)))
    loops.emit(loops.around([f"armsdk_codes_combine({pair}, {places});"]))


for _operation in ("add", "sub", "mul"):
    binds(f"armsdk::{_operation}.out")(partial(_combine, _operation))


@binds("armsdk::lookup.out")
def look_up(function: Function, x: View, table: View) -> None:
    out, lowest = function.out.view(np.uint8), np.iinfo(x.dtype).min % 256
    function.use("codes_elementwise.c")
    function.call(
        "armsdk_codes_look_up",
        _pointer(function, out, np.uint8),
        _pointer(function, x.view(np.uint8), np.uint8, out.size),
        out.size,
        _pointer(function, table.view(np.uint8), np.uint8, 256),
        lowest,
    )


@binds("armsdk::lstm_gates.out")
def lstm_gates(
    function: Function,
    from_input: View,
    from_output: View,
    cell: View,
    axis: int,
    step: int,
    numbers: Numbers,
) -> None:
    output, new_cell = function.outputs
    units = output.shape[1]
    function.use("lstm_gates.c")
    if len(numbers) != 6 or not 0 <= numbers[0] <= 6:
        raise ValueError("its cell has no proper scale")
    lstm = "&" + function.define("armsdk_lstm", braces([units, *numbers]))
    sums = np.moveaxis(from_input, axis, 0)[step]
    for row, cell_row in enumerate(cell.reshape(output.shape)):
        function.call(
            "armsdk_lstm_gates",
            lstm,
            _pointer(function, output[row], np.int8),
            _pointer(function, new_cell[row], np.int16, units),
            _pointer(function, sums[row], np.int16, 4 * units),
            _pointer(function, from_output[row], np.int32, 4 * units),
            _pointer(function, cell_row, np.int16),
        )
