"""Values, the operators between them, and graphs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armsdk.program.plan import Array


class DType(IntEnum):
    """TOSA's element types, numbered as in its schema."""

    BOOL = 1
    INT4 = 2
    INT8 = 3
    INT16 = 4
    INT32 = 5
    INT48 = 6
    FP32 = 7
    FP16 = 8
    SHAPE = 10

    @property
    def bits(self) -> int:
        return _TYPES[self][0]

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(_TYPES[self][1])

    @property
    def minimum(self) -> int:
        return 0 if self is DType.BOOL else -(1 << self.bits - 1)

    @property
    def maximum(self) -> int:
        return 1 if self is DType.BOOL else (1 << self.bits - 1) - 1


_TYPES = {
    DType.BOOL: (8, "bool"),
    DType.INT4: (4, "int8"),
    DType.INT8: (8, "int8"),
    DType.INT16: (16, "int16"),
    DType.INT32: (32, "int32"),
    DType.INT48: (48, "int64"),
    DType.FP32: (32, "float32"),
    DType.FP16: (16, "float16"),
    DType.SHAPE: (64, "int64"),
}


class Rounding(IntEnum):
    """The rounding_mode of a RESCALE."""

    SINGLE = 1
    INEXACT = 2
    DOUBLE = 3


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor or a shape. Its identity is the object; the name is only a label."""

    dtype: DType
    shape: tuple[int, ...]
    data: Array | None = field(default=None, repr=False)  # Set for constants.
    name: str = ""

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def integers(self) -> tuple[int, ...]:
        """The elements of a constant."""
        if self.data is None:
            raise ValueError(f"{self} is not a constant.")
        return tuple(self.data.ravel().tolist())


def constant(data: ArrayLike, dtype: DType) -> Value:
    array = np.asarray(data).astype(dtype.numpy)
    return Value(dtype, array.shape, array)


@dataclass(frozen=True, eq=False)
class Operator:
    """Inputs and attributes have the order and the names of the TOSA specification."""

    kind: str  # For example "CONV2D".
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    module: str = ""  # The path of the PyTorch module, which the file keeps as the location.

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def label(self) -> str:
        """The operator as a user can find it in the model."""
        if self.module:
            return f"{self.kind} in layer '{self.module}'"
        return f"{self.kind} '{self.output.name}'" if self.output.name else self.kind


@dataclass(frozen=True, eq=False)
class Graph:
    """Operators in an order in which they can run. Constants are values, not operators."""

    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    operators: tuple[Operator, ...]
    name: str = "main"
    branches: tuple["Graph", ...] = ()  # What COND_IF and WHILE_LOOP refer to by name.
    version: tuple[int, int, int, bool] = (1, 0, 0, False)  # The last part marks a draft.

    @cached_property
    def producers(self) -> Mapping[Value, Operator]:
        return {value: operator for operator in self.operators for value in operator.outputs}

    @cached_property
    def consumers(self) -> Mapping[Value, list[Operator]]:
        """For each value that is read, the operators that read it."""
        readers: dict[Value, list[Operator]] = {}
        for operator in self.operators:
            for value in dict.fromkeys(operator.inputs):
                readers.setdefault(value, []).append(operator)
        return readers

    @cached_property
    def constants(self) -> tuple[Value, ...]:
        used = dict.fromkeys((*self.consumers, *self.outputs))
        return tuple(value for value in used if value.data is not None)

    def only_consumer(self, value: Value) -> Operator | None:
        """The operator that reads a value which nothing else needs."""
        readers = self.consumers.get(value, [])
        return readers[0] if len(readers) == 1 and value not in self.outputs else None
