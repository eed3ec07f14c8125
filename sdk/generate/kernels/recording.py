"""Takes a binder's calls down as steps of a packed model, in place of C."""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from armsdk.generate.kernels.c_text import Number, single
from armsdk.generate.kernels.function import (
    Axis,
    Function,
    UnsupportedCallError,
    View,
    memory_order,
    merged_axes,
)
from armsdk.program.packed import Operand, PackedStep, StepKernel
from armsdk.program.plan import Tensor
from armsdk.program.tensor_types import SCALAR_TYPE_CODES

# The binders' formulas, in the order of the loader's.
_ARITHMETIC = (
    *("a", "a + c * b", "a - c * b", "b - c * a", "a * b", "a / b"),
    *("armsdk_maximum(a, b)", "armsdk_minimum(a, b)", "armsdk_minimum(armsdk_maximum(a, b), c)"),
    *("a < 0 ? 0 : a", "fabs(a)", "a ? b : c"),
)
_CURVES = (
    *("exp(a)", "log(a)", "sqrt(a)", "1 / sqrt(a)", "tanh(a)"),
    *("1 / (1 + exp(-a))", "a / (1 + exp(-a))", "pow(a, b)"),
)
_FOLDS = {"total + a": 1, "armsdk_maximum(total, a)": 6, "armsdk_minimum(total, a)": 7}
_NOT_PACKED = "a packed model"


class Recorder(Function):
    """What would be C text stands for the values that it was made from."""

    def __init__(
        self,
        outputs: Sequence[Tensor],
        place: Callable[[Tensor], int],
        store: Callable[[bytes], int],
    ) -> None:
        super().__init__("packed", outputs)
        self._place, self._store = place, store
        self._values: dict[str, Any] = {}
        self.steps: list[PackedStep] = []

    def deserves_loops(self, views: Sequence[View]) -> bool:
        return False

    def add_lines(self, *lines: str) -> None:
        raise UnsupportedCallError(_NOT_PACKED)

    def pointer(self, view: View) -> str:
        return self._standing_for(view)

    def operands(self, views: Iterable[View]) -> str:
        return self._standing_for(list(views))

    def struct(self, c_type: str, **fields: Number | str) -> str:
        return self._standing_for(fields)

    def define_walk(self, views: Sequence[View], axes: Sequence[Axis]) -> str:
        return self._standing_for((tuple(axes), ()))

    def define_rows(self, views: Sequence[View], row_axes: Sequence[int]) -> str:
        others = [axis for axis in range(views[0].ndim) if axis not in row_axes]
        return self._standing_for(tuple(tuple(merged_axes(views, x)) for x in (others, row_axes)))

    def takes_formula(self, out: View, expression: str, operands: Sequence[View | Number]) -> bool:
        expression, operands = {
            "-a": ("a * b", [*operands, -1]),
            "1 / a": ("a / b", [1, *operands]),
            "a * a": ("a * b", [*operands[:1]] * 2),
        }.get(expression, (expression, operands))
        inputs = [
            x if isinstance(x, np.ndarray) else self.table(_as_array(x)) for x in operands[:3]
        ]
        views = [out, *(np.broadcast_to(view, out.shape) for view in inputs)]
        walk = tuple(merged_axes(views, memory_order(out))), ()
        if expression == "a" and out.dtype.kind in "iu" and views[1].dtype.kind != "f":
            self._walk(StepKernel.CAST, walk, views)
        elif out.dtype.kind == "f" and expression in _ARITHMETIC:
            self._walk(StepKernel.FORMULA, walk, views, _ARITHMETIC.index(expression))
        elif out.dtype.kind == "f" and expression in _CURVES:
            self._walk(StepKernel.CURVE, walk, views, _CURVES.index(expression))
        else:
            raise UnsupportedCallError(_NOT_PACKED)
        return True

    def takes_fold(
        self, views: Sequence[View], axes: Sequence[int], expression: str, divisor: int
    ) -> bool:
        if expression not in _FOLDS or any(view.dtype.kind != "f" for view in views):
            raise UnsupportedCallError(_NOT_PACKED)
        rows = self._values[self.define_rows(views, axes)]
        self._walk(StepKernel.FOLD, rows, views, _FOLDS[expression], divisor)
        return True

    def call(self, kernel: str, *arguments: Number | str, can_fail: bool = False) -> None:
        values: list[Any] = [self._values.get(x, x) if isinstance(x, str) else x for x in arguments]
        is_log = "log_softmax" in kernel
        match kernel.removeprefix("armsdk_").split("_"), values:
            case ["copy"], [walk, views, size]:
                operands = tuple(self._operand(view, size) for view in views)
                self.steps.append(PackedStep(StepKernel.COPY, operands, (), *walk))
            case ["quantize" | "dequantize" as verb, *_], [grid, out, source, layout]:
                self._convert(verb == "quantize", grid, (out, source), layout)
            case ["softmax"] | ["log", "softmax"], [rows, views] if _are_float32(views):
                self._walk(StepKernel.SOFTMAX, rows, views, is_log)
            case ["fast", *_, "softmax"], [out, source, _, length]:
                operands = tuple(self._operand(view, view.nbytes) for view in (out, source))
                self.steps.append(PackedStep(StepKernel.FAST_SOFTMAX, operands, (is_log, length)))
            case ["select", *_], [rows, views, {"count": 1, "nan_first": True} as how]:
                self._walk(StepKernel.PICK, rows, views, how["largest"])
            case _:
                raise UnsupportedCallError(_NOT_PACKED)

    def _convert(
        self, quantizes: bool, grid: dict[str, Any], views: tuple[View, View], layout: Any
    ) -> None:
        codes = views[not quantizes]
        shape = layout.values() if isinstance(layout, dict) else (1, 1, layout, codes.itemsize)
        factor = grid.pop("factor").removesuffix("f")
        value = float.fromhex(factor) if "0x" in factor else float(factor)
        numbers = (*struct.unpack("I", struct.pack("f", value)), *grid.values(), *shape)
        operands = tuple(self._operand(view, view.nbytes) for view in views)
        kernel = StepKernel.QUANTIZE if quantizes else StepKernel.DEQUANTIZE
        self.steps.append(PackedStep(kernel, operands, numbers))

    def _walk(self, kernel: StepKernel, axes: Any, views: Sequence[View], *numbers: int) -> None:
        operands = tuple(self._operand(view, view.itemsize) for view in views)
        self.steps.append(PackedStep(kernel, operands, numbers, *axes))

    def _operand(self, view: View, unit: int) -> Operand:
        memory, offset = self._find(view)
        start = self._place(memory.tensor) if memory.tensor else self._store(memory.array.tobytes())
        return Operand(start + offset, SCALAR_TYPE_CODES[view.dtype], unit)

    def _standing_for(self, value: object) -> str:
        self._values[name := f"value {len(self._values)}"] = value
        return name


def _as_array(number: Number) -> View:
    is_real = isinstance(number, float)
    return np.array(single(number) if is_real else number, np.float32 if is_real else np.int64)


def _are_float32(views: Sequence[View]) -> bool:
    return all(view.dtype == np.float32 for view in views)
