"""The tensors and operators of a .tflite file."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

from armsdk.program.plan import Array, Quantization

# These give the bytes that they take.
VIEWS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})
CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_WITH_EFFECTS = ("ASSIGN_VARIABLE", "CALL_ONCE", "IF", "WHILE")


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int  # In its graph of the user's file, by which LiteRT knows it too.
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: Array | None = field(default=None, repr=False)  # Set for constants.
    scales: tuple[float, ...] = ()  # None, one, or one for each position along `axis`.
    zero_points: tuple[int, ...] = ()
    axis: int = 0
    is_variable: bool = False  # Its one reader also writes it, and it keeps that value.

    @classmethod
    def holding(cls, values: ArrayLike, dtype: DTypeLike = np.int32) -> Self:
        data = np.asarray(values).astype(dtype)
        return cls(-1, "", data.dtype, data.shape, data)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def scale(self) -> float:
        """1 for a tensor that is not quantized."""
        if len(self.scales) > 1:
            raise ValueError(f"tensor {self.name[:100]!r} does not have one scale")
        return self.scales[0] if self.scales else 1.0

    @property
    def zero_point(self) -> int:
        return self.zero_points[0] if self.scales else 0

    @property
    def grid(self) -> Quantization | None:
        """Set if the whole tensor holds codes of one scale."""
        if len(self.scales) != 1 or self.dtype.kind not in "iu" or self.dtype.itemsize > 2:
            return None
        limits = np.iinfo(self.dtype)
        return Quantization(self.scales[0], self.zero_points[0], limits.min, limits.max)


@dataclass(frozen=True, eq=False)
class Operator:
    index: int
    kind: str  # For example "CONV_2D", or a custom operator's own name.
    inputs: tuple[Tensor | None, ...]  # None stands for an optional one that is left out.
    outputs: tuple[Tensor, ...]
    code: Any = field(repr=False)  # The schema's OperatorCodeT and OperatorT, to write it again.
    stored: Any = field(repr=False)
    intermediates: tuple[Tensor, ...] = ()  # They only hold scales.

    @classmethod
    def builtin(cls, kind: str, inputs: tuple[Tensor, ...], output: Tensor) -> Self:
        """One without options."""
        number = getattr(schema.BuiltinOperator, kind)
        code = schema.OperatorCodeT(deprecatedBuiltinCode=number, builtinCode=number)
        return cls(-1, kind, inputs, (output,), code, schema.OperatorT())

    def part(
        self, kind: str, inputs: Sequence[Tensor], *outputs: Tensor, **options: Any
    ) -> "Operator":
        """One that does some of this one's work. It is not for LiteRT, so it can be of any kind."""
        stored = schema.OperatorT(builtinOptions=SimpleNamespace(**options))
        return Operator(self.index, kind, tuple(inputs), outputs, schema.OperatorCodeT(), stored)

    @property
    def is_custom(self) -> bool:
        return bool(self.code.customCode)

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def operands(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor]

    @property
    def layer(self) -> str:
        """The converter joins the names of all layers that it fused, the last one first."""
        name = self.output.name if self.outputs else ""
        return name.partition(";")[0][:100] or f"operator {self.index}"

    @property
    def label(self) -> str:
        return f"{self.kind} in layer {self.layer!r}"

    def option(self, name: str, default: Any = 0) -> Any:
        """A field of the operator's options, by its name in the schema's Python classes."""
        return getattr(self.stored.builtinOptions, name, default)


class Variable(NamedTuple):
    first: Array
    old: Tensor  # As a run finds it.
    new: Tensor


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Operators in an order in which they can run."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    # So many of the last inputs are state, which the last outputs replace after each run.
    first_state: tuple[Array, ...] = ()

    @property
    def own_inputs(self) -> tuple[Tensor, ...]:
        return self.inputs[: len(self.inputs) - len(self.first_state)]

    @property
    def own_outputs(self) -> tuple[Tensor, ...]:
        return self.outputs[: len(self.outputs) - len(self.first_state)]

    @property
    def state(self) -> list["Variable"]:
        old, new = self.inputs[len(self.own_inputs) :], self.outputs[len(self.own_outputs) :]
        return list(map(Variable, self.first_state, old, new))

    @property
    def has_state(self) -> bool:
        return bool(self.first_state) or any(tensor.is_variable for tensor in self.tensors)

    def with_state(self, state: Sequence["Variable"]) -> "Subgraph":
        return Subgraph(
            (*self.own_inputs, *(each.old for each in state)),
            (*self.own_outputs, *(each.new for each in state)),
            self.operators,
            tuple(each.first for each in state),
        )

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        used = (
            tensor
            for op in self.operators
            for tensor in (*op.operands, *op.outputs, *op.intermediates)
        )
        return tuple(dict.fromkeys((*self.inputs, *used, *self.outputs)))

    def part(self, operators: Sequence[Operator]) -> "Subgraph":
        """These operators, from what they need of the others to what the others need of them."""
        reads = Counter(tensor for op in operators for tensor in op.operands)
        written = dict.fromkeys(tensor for op in operators for tensor in op.outputs)
        inputs = (t for t in reads if t not in written and t.data is None)
        outputs = (t for t in written if self.uses[t] > reads[t])
        return Subgraph(tuple(inputs), tuple(outputs), tuple(operators))

    @cached_property
    def uses(self) -> Counter[Tensor]:
        return Counter([*self.outputs, *(t for op in self.operators for t in op.operands)])

    def pruned(self) -> "Subgraph":
        """Without the operators on which no output depends."""
        needed, kept = set(self.outputs), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs) or operator.kind in _WITH_EFFECTS:
                kept.append(operator)
                needed.update(operator.operands)
        return replace(self, operators=tuple(reversed(kept)))
