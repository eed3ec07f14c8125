"""Operators that read or write at positions given by index tensors."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from armsdk.generate.kernels.c_text import braces, single
from armsdk.generate.kernels.elementwise import where
from armsdk.generate.kernels.formulas import BOOL, Operand, assign, is_real
from armsdk.generate.kernels.function import (
    Function,
    UnsupportedCallError,
    View,
    merged_axes,
)
from armsdk.generate.kernels.loops import Loops, fail_if
from armsdk.generate.kernels.registry import binds

Mode = Literal["GATHER", "SCATTER", "SCATTER_ADD"]


def _emit(
    function: Function,
    mode: Mode,
    dense: View,
    origins: View,
    indices: Sequence[View],
    indexed_axes: Sequence[tuple[int, int]],
    from_end: bool = False,
) -> None:
    """`origins` views the table where every index is 0; each indexed axis is (length, stride)."""
    if dense.dtype != origins.dtype or any(index.dtype.kind != "i" for index in indices):
        raise ValueError("its tensors have the wrong types")
    if not dense.size:
        return
    views = [dense, *(np.broadcast_to(view, dense.shape) for view in (origins, *indices))]
    axes = merged_axes(views, range(dense.ndim))
    size = dense.itemsize
    if mode != "SCATTER_ADD" and axes and axes[-1][1:] == (size, size, *[0] * len(indices)):
        size *= axes.pop()[0]
    elif mode == "GATHER" and function.deserves_loops(views):
        _gather_in_loops(Loops(function, views, axes), indexed_axes, from_end)
        return
    table = function.define("int32_t", braces(n for axis in indexed_axes for n in axis), "[]")
    indexing = function.struct(
        "armsdk_indexing", mode=f"ARMSDK_{mode}", from_end=from_end, size=size, axes=table
    )
    function.use("index.c")
    walk = function.define_walk(views, axes)
    function.call("armsdk_index", walk, function.operands(views), indexing, can_fail=True)


def _gather_in_loops(loops: Loops, indexed_axes: Sequence[tuple[int, int]], from_end: bool) -> None:
    body, terms = [], []
    for number, (length, stride) in enumerate(indexed_axes):
        name = f"index{number}"
        body.append(f"int64_t {name} = {loops.load(2 + number)};")
        if from_end:
            body.append(f"{name} += {name} < 0 ? {length} : 0;")
        body += fail_if(f"{name} < 0 || {name} >= {length}")
        terms.append(f"(int32_t){name} * {stride}")
    loops.emit(loops.around([*body, f"{loops.bits(0)} = {loops.bits(1, ' + '.join(terms))};"]))


def advanced_index(
    function: Function,
    mode: Mode,
    dense: View,
    table: View,
    indices: Sequence[View | None],
    from_end: bool = False,
) -> None:
    """Move elements between `dense` and table[indices], by the rules that NumPy has too."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (BOOL, np.uint8) for index in given.values()):
        raise UnsupportedCallError("a mask as an index")
    axes = list(given)
    shape = np.broadcast_shapes(*(index.shape for index in given.values()))
    # The indices' own axes replace the indexed ones if those are neighbours, or else come first.
    place = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
    at_zero: tuple[Any, ...] = (*(0 if a in given else slice(None) for a in range(table.ndim)), ...)
    rest = table[at_zero]
    origins = np.expand_dims(rest, tuple(range(place, place + len(shape))))
    trailing = (1,) * (rest.ndim - place)
    spread = [index.reshape(index.shape + trailing) for index in given.values()]
    result_shape = (*rest.shape[:place], *shape, *rest.shape[place:])
    if mode == "GATHER":
        dense = dense.reshape(result_shape)
    else:
        extra = max(dense.ndim - len(result_shape), 0)
        dense = np.broadcast_to(dense.reshape(dense.shape[extra:]), result_shape)
    indexed_axes = [(table.shape[axis], table.strides[axis]) for axis in axes]
    _emit(function, mode, dense, origins, spread, indexed_axes, from_end)


def _along_axis(
    function: Function, mode: Mode, dense: View, table: View, axis: int, index: View
) -> None:
    """Move elements between dense[i, j, k] and, for axis 1, table[i, index[i, j, k], k]."""
    dense, table, index = np.atleast_1d(dense, table, index)
    axis = normalize_axis_index(axis, table.ndim)
    if not index.size:
        return
    if mode != "GATHER":
        dense = dense[tuple(map(slice, index.shape))]
    origins = table[tuple(slice(1 if a == axis else n) for a, n in enumerate(index.shape))]
    _emit(function, mode, dense, origins, [index], [(table.shape[axis], table.strides[axis])])


@binds("embedding.out")
def embedding(function: Function, table: View, index: View, *_: object) -> None:
    advanced_index(function, "GATHER", function.out, table, [index])


@binds("index_select.out")
def index_select(function: Function, x: View, axis: int, index: View) -> None:
    x = np.atleast_1d(x)
    skipped = [None] * normalize_axis_index(axis, x.ndim)
    advanced_index(function, "GATHER", function.out, x, [*skipped, index])


@binds("index.Tensor_out")
def index(function: Function, x: View, indices: Sequence[View | None]) -> None:
    advanced_index(function, "GATHER", function.out, x, indices, from_end=True)


@binds("index_put.out")
def index_put(
    function: Function, x: View, indices: Sequence[View | None], values: View, accumulate: bool
) -> None:
    *skipped, last = indices
    only_mask = all(index is None for index in skipped) and last is not None and last.dtype == BOOL
    if only_mask and last is not None and values.size == 1 and not accumulate:
        mask = last.reshape(last.shape + (1,) * (x.ndim - len(skipped) - last.ndim))
        where(function, mask, values.reshape(()), x)
        return
    assign(function, function.out, x)
    mode: Mode = "SCATTER_ADD" if accumulate else "SCATTER"
    advanced_index(function, mode, values, function.out, indices, from_end=True)


@binds("gather.out")
def gather(function: Function, x: View, axis: int, index: View, _sparse: bool) -> None:
    _along_axis(function, "GATHER", function.out, x, axis, index)


@binds("scatter.src_out", "scatter.value_out")
def scatter(function: Function, x: View, axis: int, index: View, source: Operand) -> None:
    if not isinstance(source, np.ndarray):
        if x.dtype == np.float16:
            raise UnsupportedCallError("a float16 value")
        value = np.array(single(source) if is_real(x.dtype) else source).astype(x.dtype)
        source = np.broadcast_to(function.table(value), index.shape)
    assign(function, function.out, x)
    _along_axis(function, "SCATTER", source, function.out, axis, index)


@binds("scatter_add.out")
def scatter_add(function: Function, x: View, axis: int, index: View, source: View) -> None:
    assign(function, function.out, x)
    _along_axis(function, "SCATTER_ADD", source, function.out, axis, index)
