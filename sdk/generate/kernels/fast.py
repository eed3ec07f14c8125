"""Binders for the float32 kernels of fast.h. They get only calls that `has_fast_kernel` accepts."""

import math

from armsdk.generate.kernels.c_text import literal, single
from armsdk.generate.kernels.function import Function, View
from armsdk.generate.kernels.registry import Binder


def _softmax(function: Function, x: View, axis: int, _half_to_float: bool) -> None:
    _on_rows(function, "armsdk_fast_softmax", x, axis)


def _log_softmax(function: Function, x: View, axis: int, _half_to_float: bool) -> None:
    _on_rows(function, "armsdk_fast_log_softmax", x, axis)


def _on_rows(function: Function, kernel: str, x: View, axis: int) -> None:
    function.use("fast.c")
    pointers = (_pointer(function, view, x.size) for view in (function.out, x))
    function.call(kernel, *pointers, x.size // x.shape[axis], x.shape[axis])


def _layer_norm(
    function: Function,
    x: View,
    shape: tuple[int, ...],
    weight: View | None,
    bias: View | None,
    epsilon: float,
) -> None:
    _normalize(function, x.reshape(-1, 1, math.prod(shape), 1), weight, bias, epsilon)


def _group_norm(
    function: Function,
    x: View,
    weight: View | None,
    bias: View | None,
    batches: int,
    channels: int,
    _positions: int,
    groups: int,
    epsilon: float,
) -> None:
    _normalize(function, x.reshape(batches, groups, channels // groups, -1), weight, bias, epsilon)


def _normalize(
    function: Function, x: View, weight: View | None, bias: View | None, epsilon: float
) -> None:
    batches, groups, weights, run = x.shape
    rows = batches * groups
    sizes = x.size, rows, rows, x.size, groups * weights, groups * weights
    operands = zip((*function.outputs, x, weight, bias), sizes, strict=True)
    pointers = ", ".join(_pointer(function, view, size) for view, size in operands)
    norm = function.struct(
        "armsdk_norm",
        rows=rows,
        length=weights * run,
        groups=groups,
        run=run,
        epsilon=f"(float){literal(single(epsilon))}",
    )
    function.use("fast.c")
    function.call("armsdk_fast_normalize", norm, f"(const void *const[]){{{pointers}}}")


def _product(function: Function, left: View, right: View) -> None:
    _biased_product(function, None, left, right)


def _biased_product(
    function: Function, bias: View | None, left: View, right: View, *_: object
) -> None:
    *outer, rows, depth = left.shape
    batches, columns = math.prod(outer), right.shape[-1]
    shape = function.struct(
        "armsdk_product", batches=batches, rows=rows, depth=depth, columns=columns
    )
    function.use("fast.c")
    function.call(
        "armsdk_fast_product",
        shape,
        _pointer(function, function.out, batches * rows * columns),
        function.pointer(left),
        _pointer(function, right, batches * depth * columns),
        _pointer(function, bias, columns),
    )


def _pointer(function: Function, view: View | None, count: int) -> str:
    if view is not None and view.size != count:
        raise ValueError("its tensors do not match in size")
    return "0" if view is None else function.pointer(view)


FAST_BINDERS: dict[str, Binder] = {
    "aten::_softmax": _softmax,
    "aten::_log_softmax": _log_softmax,
    "aten::native_layer_norm": _layer_norm,
    "aten::native_group_norm": _group_norm,
    "aten::mm": _product,
    "aten::bmm": _product,
    "aten::addmm": _biased_product,
}
