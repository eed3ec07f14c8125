"""Operators that work along rows: reductions, scans, softmax and matrix products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from armsdk.generate.kernels.c_text import Number, literal, single
from armsdk.generate.kernels.elementwise import Formula
from armsdk.generate.kernels.formulas import (
    BOOL,
    assign,
    define_formula,
    is_real,
    load_operands,
    require_real,
)
from armsdk.generate.kernels.function import Function, UnsupportedCallError, View, merged_axes
from armsdk.generate.kernels.loops import Loops
from armsdk.generate.kernels.movement import cut
from armsdk.generate.kernels.registry import binds

Axes: TypeAlias = int | tuple[int, ...] | None

_INT64 = np.iinfo(np.int64)


def row_axes(x: View, axes: Axes) -> list[int]:
    """None and () both mean every axis."""
    if axes is None or axes == () or not x.ndim:
        return list(range(x.ndim))
    return sorted(normalize_axis_tuple(axes, x.ndim))


def per_row(result: View, x: View, axes: Sequence[int]) -> View:
    """View a tensor with one element for each row of x in the shape of x."""
    kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return np.broadcast_to(result.reshape(kept), x.shape)


@dataclass(frozen=True)
class _Fold:
    real: str  # Formulas for the next total.
    integer: str
    first_real: float
    first_integer: int
    logical: bool = False

    def __call__(self, function: Function, x: View, axes: Axes = None, *_: object) -> None:
        self.reduce(function, [x], row_axes(x, axes))

    def reduce(
        self, function: Function, inputs: Sequence[View], axes: Sequence[int], divisor: int = 0
    ) -> None:
        if not inputs[0].size:
            first = self.first_real if is_real(function.out.dtype) else self.first_integer
            assign(function, function.out, first)
            return
        self.run(function, [per_row(function.out, inputs[0], axes), *inputs], axes, divisor)

    def run(
        self,
        function: Function,
        views: Sequence[View],
        axes: Sequence[int],
        divisor: int = 0,
        cumulative: bool = False,
    ) -> None:
        out, *inputs = views
        if is_real(out.dtype):
            expression, first = self.real, f"{{.real = {literal(self.first_real)}}}"
        else:
            expression, first = self.integer, f"{{.integer = {literal(self.first_integer)}}}"
        if not cumulative and function.takes_fold(views, axes, expression, divisor):
            return
        dtypes = [BOOL if self.logical else out.dtype] * len(inputs)
        step = define_formula(function, out, expression, inputs, dtypes)
        if function.deserves_loops(views):
            outer = merged_axes(views, [axis for axis in range(out.ndim) if axis not in axes])
            loops = Loops(function, views, [*outer, *merged_axes(views, axes)])
            store = [loops.store(0, "values[0]")]
            body = [*load_operands(loops, views), f"{step}(values);", *store * cumulative]
            row = [f"armsdk_value values[{len(views)}] = {{{first}}};"]
            row += loops.around(body, first=len(outer))
            row += [f"values[0].real /= {divisor};"] * bool(divisor) + store * (not cumulative)
            loops.emit(loops.around(row, stop=len(outer)))
            return
        fold = function.struct(
            "armsdk_fold", first=first, step=step, divisor=divisor, cumulative=cumulative
        )
        function.call(
            "armsdk_reduce", function.define_rows(views, axes), function.operands(views), fold
        )


_SUM = _Fold("total + a", "armsdk_add(total, a)", 0.0, 0)
_PRODUCT = _Fold("total * a", "armsdk_multiply(total, a)", 1.0, 1)
_DOT = _Fold("total + a * b", "armsdk_add(total, armsdk_multiply(a, b))", 0.0, 0)
_LARGEST = _Fold("armsdk_maximum(total, a)", "a > total ? a : total", -math.inf, _INT64.min)
_SMALLEST = _Fold("armsdk_minimum(total, a)", "a < total ? a : total", math.inf, _INT64.max)
_ANY = _Fold("total || a", "total || a", 0.0, 0, logical=True)
_ALL = _Fold("total && a", "total && a", 1.0, 1, logical=True)

binds("sum.IntList_out")(_SUM)
binds("prod.int_out")(_PRODUCT)
binds("amax.out", "max.unary_out")(_LARGEST)
binds("amin.out", "min.unary_out")(_SMALLEST)


@binds("sum.out")
def sum_all(function: Function, x: View, _dtype: object) -> None:
    _SUM(function, x)


@binds("prod.out")
def product_of_all(function: Function, x: View, _dtype: object) -> None:
    _PRODUCT(function, x)


@binds("any.out", "any.dims_out", "any.all_out")
def any_true(function: Function, x: View, axes: Axes = None, *_: object) -> None:
    _ANY.reduce(function, [x], [] if axes == () else row_axes(x, axes))


@binds("all.out", "all.dims_out", "all.all_out")
def all_true(function: Function, x: View, axes: Axes = None, *_: object) -> None:
    _ALL.reduce(function, [x], [] if axes == () else row_axes(x, axes))


@binds("mean.out")
def mean(function: Function, x: View, axes: Axes, *_: object) -> None:
    require_real(function.out)
    if x.size:
        _SUM.reduce(function, [x], row_axes(x, axes), divisor=x.size // function.out.size)
    else:
        assign(function, function.out, math.nan)


@binds("mean.dtype_out")
def mean_of_all(function: Function, x: View, _dtype: object) -> None:
    mean(function, x, None)


@binds("cumsum.out")
def cumulative_sum(function: Function, x: View, axis: int, _dtype: object) -> None:
    _SUM.run(function, [function.out, x], row_axes(x, axis), cumulative=True)


@binds("cumprod.out")
def cumulative_product(function: Function, x: View, axis: int, _dtype: object) -> None:
    _PRODUCT.run(function, [function.out, x], row_axes(x, axis), cumulative=True)


def call_on_rows(
    function: Function,
    kernel: str,
    views: Sequence[View],
    axes: Sequence[int],
    *arguments: Number | str,
) -> None:
    if not views[0].size:
        raise UnsupportedCallError("empty rows")
    function.use("rows.c")
    function.call(kernel, function.define_rows(views, axes), function.operands(views), *arguments)


@binds("_softmax.out")
def softmax(function: Function, x: View, axis: int, _half_to_float: bool) -> None:
    require_real(function.out, x)
    call_on_rows(function, "armsdk_softmax", [function.out, x], row_axes(x, axis))


@binds("_log_softmax.out")
def log_softmax(function: Function, x: View, axis: int, _half_to_float: bool) -> None:
    require_real(function.out, x)
    call_on_rows(function, "armsdk_log_softmax", [function.out, x], row_axes(x, axis))


@binds("var.out", "var.correction_out", "var_mean.correction_out")
def variance(
    function: Function,
    x: View,
    axes: Axes,
    correction: Number | None,
    _keep: bool,
    root: bool = False,
) -> None:
    require_real(*function.outputs, x)
    rows = row_axes(x, axes)
    # Without an output of its own, the mean goes where the variance then overwrites it.
    views = [per_row(out, x, rows) for out in (function.out, function.outputs[-1])]
    correction = 1.0 if correction is None else single(correction)
    call_on_rows(function, "armsdk_variance", [*views, x], rows, correction, root)


@binds("std.out", "std.correction_out")
def deviation(
    function: Function, x: View, axes: Axes, correction: Number | None, keep: bool
) -> None:
    variance(function, x, axes, correction, keep, root=True)


def _select(
    function: Function, x: View, axis: int | None, count: int, largest: bool, sort: bool
) -> None:
    """argmax has only indices, so its values go where those then overwrite them."""
    rows = row_axes(x, axis)
    results = [function.out, function.outputs[-1]]
    strides = [0, 0]
    if axis is not None and count > 1:
        if any(result.shape[axis] != count for result in results) or count > x.shape[axis]:
            raise ValueError(f"it cannot pick {count} elements")
        strides = [result.strides[axis] for result in results]
        results = [cut(result, axis, 0) for result in results]
    if results[1].dtype != np.int64 or (len(function.outputs) > 1 and results[0].dtype != x.dtype):
        raise ValueError("its outputs have the wrong types")
    selection = function.struct(
        "armsdk_selection",
        count=max(count, 1),
        value_stride=strides[0],
        index_stride=strides[1],
        largest=largest,
        nan_first=not sort,
    )
    views = [*(per_row(result, x, rows) for result in results), x]
    kernel = "armsdk_select"
    if x.dtype == np.float32 and len(merged_axes(views, rows)) <= 1:
        kernel = "armsdk_select_floats"
        function.use("select.c")
    call_on_rows(function, kernel, views, rows, selection)


@binds("argmax.out", "max.dim_max")
def largest_element(function: Function, x: View, axis: int | None, _keep: bool) -> None:
    _select(function, x, axis, 1, largest=True, sort=False)


@binds("argmin.out", "min.dim_min")
def smallest_element(function: Function, x: View, axis: int | None, _keep: bool) -> None:
    _select(function, x, axis, 1, largest=False, sort=False)


@binds("topk.values")
def top_k(function: Function, x: View, count: int, axis: int, largest: bool, _sorted: bool) -> None:
    _select(function, x, axis, count, largest, sort=True)


@binds("sort.values")
def sort(function: Function, x: View, axis: int, descending: bool) -> None:
    _select(function, x, axis, x.shape[axis] if x.ndim else 1, descending, sort=True)


@binds("sort.values_stable")
def stable_sort(
    function: Function, x: View, _stable: bool | None, axis: int, descending: bool
) -> None:
    sort(function, x, axis, descending)


@binds("mm.out", "bmm.out")
def matrix_product(function: Function, left: View, right: View) -> None:
    scaled_matrix_product(function, None, left, right, 0, 1)


@binds("addmm.out", "baddbmm.out")
def scaled_matrix_product(
    function: Function, bias: View | None, left: View, right: View, beta: Number, alpha: Number
) -> None:
    out = function.out
    # Both become [..., row, column, depth].
    factors = np.broadcast_arrays(left[..., :, None, :], right.swapaxes(-1, -2)[..., None, :, :])
    depth = [factors[0].ndim - 1]
    if left.dtype == right.dtype == np.float32 and left.size:
        require_real(out)
        # With a beta of zero, even NaN in the bias has no effect.
        addend = function.optional(bias if beta else None, 0)
        require_real(addend)
        views = [per_row(out, factors[0], depth), *factors]
        views.append(np.broadcast_to(addend[..., None], factors[0].shape))
        call_on_rows(function, "armsdk_dot", views, depth, single(alpha), single(beta))
        return
    _DOT.reduce(function, factors, depth)
    if bias is not None:
        real = "b * a + d * c" if beta else "b * a"
        integer = "armsdk_add(armsdk_multiply(b, a), armsdk_multiply(d, c))"
        Formula(real, integer)(function, out, alpha, bias, beta)
