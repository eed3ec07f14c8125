"""The tensors and operators of a .tflite file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from armsdk.program.plan import Array, Quantization

# These give the bytes that they take.
VIEWS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int  # In the user's file, by which LiteRT knows it too.
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: Array | None = field(default=None, repr=False)  # Set for constants.
    scales: tuple[float, ...] = ()  # None, one, or one for each position along `axis`.
    zero_points: tuple[int, ...] = ()
    axis: int = 0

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

    @classmethod
    def builtin(cls, kind: str, inputs: tuple[Tensor, ...], output: Tensor) -> Self:
        """One without options."""
        number = getattr(schema.BuiltinOperator, kind)
        code = schema.OperatorCodeT(deprecatedBuiltinCode=number, builtinCode=number)
        return cls(-1, kind, inputs, (output,), code, schema.OperatorT())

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
        return self.output.name.partition(";")[0][:100] or f"operator {self.index}"

    @property
    def label(self) -> str:
        return f"{self.kind} in layer {self.layer!r}"

    def option(self, name: str, default: Any = 0) -> Any:
        """A field of the operator's options, by its name in the schema's Python classes."""
        return getattr(self.stored.builtinOptions, name, default)


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Operators in an order in which they can run."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        used = (tensor for op in self.operators for tensor in (*op.operands, *op.outputs))
        return tuple(dict.fromkeys((*self.inputs, *used, *self.outputs)))

    def part(self, operators: Sequence[Operator]) -> "Subgraph":
        """These operators, from what they need of the others to what the others need of them."""
        inside = set(operators)
        needed = {*self.outputs, *_read_by(op for op in self.operators if op not in inside)}
        written = dict.fromkeys(tensor for op in operators for tensor in op.outputs)
        inputs = (t for t in _read_by(operators) if t not in written and t.data is None)
        return Subgraph(tuple(inputs), tuple(t for t in written if t in needed), tuple(operators))

    def pruned(self) -> "Subgraph":
        """Without the operators on which no output depends."""
        needed, kept = set(self.outputs), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs):
                kept.append(operator)
                needed.update(operator.operands)
        return Subgraph(self.inputs, self.outputs, tuple(reversed(kept)))


def _read_by(operators: Iterable[Operator]) -> Iterable[Tensor]:
    return dict.fromkeys(tensor for operator in operators for tensor in operator.operands)
