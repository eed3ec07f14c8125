"""Formulas over elements, as C functions for armsdk_map and armsdk_reduce."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from armsdk.generate.kernels.c_text import Number, literal, single, type_name
from armsdk.generate.kernels.function import (
    Function,
    UnsupportedCallError,
    View,
    memory_order,
    merged_axes,
)
from armsdk.generate.kernels.loops import Loops, fail_if

Operand: TypeAlias = View | Number
Dtype: TypeAlias = np.dtype[Any]

REAL = np.dtype("float64")
INTEGER = np.dtype("int64")
BOOL = np.dtype("bool")

_NAMES = "abcdefg"
_LONG_RUN = 16  # From so many elements, a call of memcpy pays.


def is_real(dtype: Dtype) -> bool:
    return dtype.kind == "f"


def require_real(*views: View) -> None:
    for view in views:
        if not is_real(view.dtype):
            raise UnsupportedCallError(f"{view.dtype} tensors")


def promote(*operands: Operand) -> Dtype:
    """The type in which PyTorch combines operands, with every floating-point type as REAL."""
    dtypes = [np.asarray(operand).dtype for operand in operands]
    if any(map(is_real, dtypes)):
        return REAL
    # Tensors with dimensions decide, then tensors without, then plain numbers.
    tiers: list[list[Dtype]] = [[], [], []]
    for operand, dtype in zip(operands, dtypes, strict=True):
        if dtype != BOOL:
            tiers[int(not operand.ndim) if isinstance(operand, np.ndarray) else 2].append(dtype)
    return next((np.result_type(*tier) for tier in tiers if tier), BOOL)


def define_formula(
    function: Function,
    out: View,
    expression: str,
    operands: Sequence[Operand],
    dtypes: Sequence[Dtype],
    fails_if: str | None = None,
) -> str:
    """Define a formula in a, b, c..., which are the operands, each converted to its dtype.

    `total` is the previous result, and `position` counts elements. It fails if `fails_if` holds.
    """
    function.use("map.c", "arithmetic.h")
    if set(re.findall(rf"\b[{_NAMES}]\b", expression)) - set(_NAMES[: len(operands)]):
        raise TypeError("it has too few arguments")
    lines = []
    slot = 1
    for name, operand, dtype in zip(_NAMES, operands, dtypes, strict=False):
        if isinstance(operand, np.ndarray):
            value = _convert(f"values[{slot}].{_member(operand.dtype)}", operand.dtype, dtype)
            slot += 1
        else:
            number = single(operand) if isinstance(operand, float) else operand
            value = _convert(literal(number), np.asarray(number).dtype, dtype)
        if re.search(rf"\b{name}\b", expression):
            lines.append(f"const {'double' if is_real(dtype) else 'int64_t'} {name} = {value};")
    if fails_if:
        lines += [f"if ({fails_if}) {{", "    return false;", "}"]
    result = f"values[0].{_member(out.dtype)}"
    expression = expression.replace("total", result).replace("position", f"values[{slot}].integer")
    name = function.new_name()
    head = f"static bool {name}(armsdk_value *values) {{"
    function.add_definition(
        "\n    ".join([head, *lines, f"{result} = {expression};", "return true;\n}"])
    )
    return name


def map_elements(
    function: Function,
    out: View,
    expression: str,
    operands: Sequence[Operand],
    dtypes: Sequence[Dtype] | Dtype,
    fails_if: str | None = None,
) -> None:
    """Set each element of `out` to a formula of the operands, which are broadcast to it."""
    if not out.size or function.takes_formula(out, expression, operands):
        return
    each = [dtypes] * len(operands) if isinstance(dtypes, np.dtype) else dtypes
    formula = define_formula(function, out, expression, operands, each, fails_if)
    inputs = [operand for operand in operands if isinstance(operand, np.ndarray)]
    views = [out, *(np.broadcast_to(view, out.shape) for view in inputs)]
    axes = merged_axes(views, memory_order(out))
    if function.deserves_loops(views):
        loops = Loops(function, views, axes)
        position = f"values[{len(views)}].integer"
        body = [*load_operands(loops, views), *fail_if(f"!{formula}(values)")]
        body += [loops.store(0, "values[0]"), f"{position}++;"]
        start = [f"armsdk_value values[{len(views) + 1}];", f"{position} = 0;"]
        loops.emit([*start, *loops.around(body)])
    else:
        walk = function.define_walk(views, axes)
        function.call("armsdk_map", walk, function.operands(views), formula, can_fail=True)


def load_operands(loops: Loops, views: Sequence[View]) -> list[str]:
    """Fill the `values` of a formula from all views but the first, which is its result."""
    members = enumerate(_member(view.dtype) for view in views)
    return [f"values[{i}].{member} = {loops.load(i)};" for i, member in members if i]


def assign(function: Function, out: View, source: Operand) -> None:
    """out[...] = source, with broadcasting and a cast where they are needed."""
    if not isinstance(source, np.ndarray) or source.dtype != out.dtype:
        map_elements(function, out, "a", [source], out.dtype)
        return
    views = [out, np.broadcast_to(source, out.shape)]
    axes = merged_axes(views, memory_order(out))
    in_place = out.ctypes.data == source.ctypes.data and all(a[1] == a[2] for a in axes)
    if not out.size or in_place:
        return
    size = out.itemsize
    if axes and axes[-1][1:] == (size, size) and (len(axes) == 1 or axes[-1][0] >= _LONG_RUN):
        size *= axes.pop()[0]
    elif function.deserves_loops(views):
        loops = Loops(function, views, axes)
        loops.emit(loops.around([f"{loops.bits(0)} = {loops.bits(1)};"]))
        return
    function.use("copy.c")
    function.call("armsdk_copy", function.define_walk(views, axes), function.operands(views), size)


def _member(dtype: Dtype) -> str:
    return "real" if is_real(dtype) else "integer"


def _convert(value: str, source: Dtype, target: Dtype) -> str:
    if is_real(target):
        return value if is_real(source) else f"(double){value}"
    if target == BOOL:
        return value if source == BOOL else f"{value} != 0"
    if is_real(source):
        limit = "0x1p31" if target.kind == "i" and target.itemsize <= 4 else "0x1p63"
        value = f"armsdk_truncate({value}, {limit})"
    return value if np.can_cast(source, target) else f"({type_name(target)}){value}"
