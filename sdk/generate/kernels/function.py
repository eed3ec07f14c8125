"""Builds the C function for one operator call.

Binders describe data movement with NumPy. Each tensor is a `View` of memory that is allocated but
never touched, so slicing, transposing and broadcasting it work as usual, and what reaches C is the
offset and strides of the result. Every view is checked to lie inside its tensor.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from armsdk.generate.kernels.c_text import Number, braces, dtype_name, literal, type_name
from armsdk.program.plan import Buffer, Tensor
from armsdk.support.resources import FIRMWARE_DIR

View: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Axis: TypeAlias = tuple[int, ...]  # A length, then each view's stride in bytes.

MAX_AXES = 16  # As in walk.h.
MAX_OPERANDS = 8
FEWEST_IN_LOOPS = 16

_KERNELS_DIR = FIRMWARE_DIR / "kernels"


class UnsupportedCallError(Exception):
    """The operator has a kernel, but not for this case. The message completes "no kernel for"."""


@dataclass(frozen=True)
class KernelBinding:
    """The C that runs one operator."""

    files: tuple[str, ...]  # The sources and headers in firmware/kernels that it needs.
    headers: tuple[str, ...]
    definitions: str  # For file scope.
    function: str  # It gives an armsdk_status.
    tensors: tuple[Tensor, ...] = ()  # It takes their addresses.

    def called_on(self, address: Callable[[Tensor], str]) -> str:
        return f"{self.function}({', '.join(map(address, self.tensors))})"


@dataclass
class _Memory:
    name: str
    array: View
    tensor: Tensor | None = None  # None for a table that the binder made.
    written: bool = False
    used: bool = False


class Function:
    def __init__(self, name: str, outputs: Sequence[Tensor]) -> None:
        self._name = name
        self._memories: list[_Memory] = []
        self._buffers: dict[Buffer, _Memory] = {}
        self._files: set[str] = set()
        self._definitions: list[str] = []
        self._body: list[str] = []
        self.outputs = [self.view(tensor, written=True) for tensor in outputs]

    @property
    def out(self) -> View:
        return self.outputs[0]

    def view(self, tensor: Tensor, *, written: bool = False) -> View:
        if tensor.buffer not in self._buffers:
            prefix = "out" if written else "in"
            number = sum(memory.written == written for memory in self._buffers.values())
            array = np.empty(max(tensor.size, 1), np.uint8)
            self._buffers[tensor.buffer] = _Memory(f"{prefix}{number}", array, tensor, written)
            self._memories.append(self._buffers[tensor.buffer])
        stored_shape = [tensor.shape[axis] for axis in tensor.dim_order]
        stored: View = np.ndarray(stored_shape, tensor.dtype, self._buffers[tensor.buffer].array)
        return stored.transpose(np.argsort(tensor.dim_order).tolist())

    def table(self, values: View) -> View:
        """Add constant data of the binder's own."""
        array = np.array(values, order="C")
        name = self.define(type_name(array.dtype), braces(array.flat), "[]")
        self._memories.append(_Memory(name, array))
        return array

    def optional(self, view: View | None, default: float) -> View:
        return self.table(np.array(default, np.float32)) if view is None else view

    def use(self, *files: str) -> None:
        self._files.update(files)

    def new_name(self) -> str:
        return f"{self._name}_{len(self._definitions)}"

    def add_definition(self, source: str) -> None:
        self._definitions.append(source)

    def define(self, c_type: str, initializer: str, suffix: str = "") -> str:
        name = self.new_name()
        self.add_definition(f"static const {c_type} {name}{suffix} = {initializer};")
        return name

    def struct(self, c_type: str, **fields: Number | str) -> str:
        """Define a constant struct, and give its address."""
        values = (
            f".{field} = {value if isinstance(value, str) else literal(value)}"
            for field, value in fields.items()
        )
        return "&" + self.define(c_type, braces(values))

    def pointer(self, view: View) -> str:
        if not view.size:
            return "0"
        memory, offset = self._find(view)
        memory.used = True
        return f"armsdk_offset({memory.name}, {offset})" if offset else memory.name

    def _find(self, view: View) -> tuple[_Memory, int]:
        low, high = byte_bounds(view)
        for memory in self._memories:
            start, end = byte_bounds(memory.array)
            if start <= low and high <= end:
                return memory, view.ctypes.data - start
        raise ValueError("a view reaches outside its tensor")

    def deserves_loops(self, views: Sequence[View]) -> bool:
        """Written out for this call. C has no float16, so that is left to the general kernels."""
        return views[0].size >= FEWEST_IN_LOOPS and all(x.dtype != np.float16 for x in views)

    def takes_formula(self, out: View, expression: str, operands: Sequence[View | Number]) -> bool:
        """Whether it has dealt with a formula without C, as a Recorder does."""
        return False

    def takes_fold(
        self, views: Sequence[View], axes: Sequence[int], expression: str, divisor: int
    ) -> bool:
        return False

    def operands(self, views: Iterable[View]) -> str:
        return f"(const void *const[]){braces(map(self.pointer, views))}"

    def walk(self, views: Sequence[View], axes: Sequence[Axis]) -> str:
        """The initializer of an armsdk_walk."""
        if len(axes) > MAX_AXES or len(views) > MAX_OPERANDS:
            raise UnsupportedCallError(f"over {MAX_AXES} axes or {MAX_OPERANDS} tensors")
        self.use("walk.c")
        numbers = [number for axis in axes for number in axis]
        table = self.define("int32_t", braces(numbers), "[]") if axes else "0"
        dtypes = braces(dtype_name(view.dtype) for view in views)
        return braces([len(axes), len(views), dtypes, table])

    def define_walk(self, views: Sequence[View], axes: Sequence[Axis]) -> str:
        return "&" + self.define("armsdk_walk", self.walk(views, axes))

    def define_rows(self, views: Sequence[View], row_axes: Sequence[int]) -> str:
        """Define an armsdk_rows, whose inner walk covers `row_axes` in the order given."""
        others = [axis for axis in range(views[0].ndim) if axis not in row_axes]
        return self.struct(
            "armsdk_rows",
            outer=self.walk(views, merged_axes(views, others)),
            inner=self.walk(views, merged_axes(views, row_axes)),
            length=math.prod(views[0].shape[axis] for axis in row_axes),
        )

    def call(self, kernel: str, *arguments: Number | str, can_fail: bool = False) -> None:
        texts = (item if isinstance(item, str) else literal(item) for item in arguments)
        call = f"{kernel}({', '.join(texts)})"
        if can_fail:
            self.add_lines(f"if ({call} != ARMSDK_OK) {{", "    return ARMSDK_ERROR_KERNEL;", "}")
        else:
            self.add_lines(f"{call};")

    def add_lines(self, *lines: str) -> None:
        self._body += lines

    def finish(self) -> KernelBinding:
        used = [(m, m.tensor) for m in self._memories if m.used and m.tensor is not None]
        parameters = [
            f"{'' if memory.written else 'const '}void *{memory.name}" for memory, _ in used
        ]
        function = "\n    ".join(
            [
                f"static armsdk_status {self._name}({', '.join(parameters) or 'void'}) {{",
                *self._body,
                "return ARMSDK_OK;\n}",
            ]
        )
        files = sorted({needed for file in self._files for needed in with_includes(file)})
        return KernelBinding(
            files=tuple(files),
            headers=tuple(file for file in files if file.endswith(".h")),
            definitions="\n".join([*self._definitions, function]) + "\n",
            function=self._name,
            tensors=tuple(tensor for _, tensor in used),
        )


def merged_axes(views: Sequence[View], order: Iterable[int]) -> list[Axis]:
    """The fewest axes that visit the given ones in the same order."""
    shapes = {view.shape for view in views}
    if len(shapes) != 1:
        raise ValueError(f"the shapes {sorted(shapes)} differ")
    axes: list[Axis] = []
    for index in order:
        length = views[0].shape[index]
        strides = tuple(view.strides[index] if view.size else 0 for view in views)
        if axes and axes[-1][1:] == tuple(length * stride for stride in strides):
            axes[-1] = (axes[-1][0] * length, *strides)
        elif length != 1:
            axes.append((length, *strides))
    return axes


def memory_order(view: View) -> list[int]:
    """A view's axes from outermost to innermost."""
    return sorted(range(view.ndim), key=lambda axis: -abs(view.strides[axis]))


@cache
def with_includes(file: str) -> frozenset[str]:
    included = re.findall(r'#include "(\w+\.h)"', (_KERNELS_DIR / file).read_text())
    return frozenset([file]).union(*map(with_includes, included))
