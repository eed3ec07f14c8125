"""Appends operators to a graph under construction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armsdk.tosa.graph import DType, Graph, Operator, Rounding, Value, constant


class Builder:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.operators: list[Operator] = []
        self.module = ""  # Given to the operators that are added from now on.

    def input(self, dtype: DType, shape: Sequence[int]) -> Value:
        self.inputs.append(Value(dtype, tuple(map(int, shape))))
        return self.inputs[-1]

    def add(
        self,
        kind: str,
        inputs: Sequence[Value],
        dtype: DType | None = None,
        shape: Sequence[int] | None = None,
        **attributes: Any,
    ) -> Value:
        """Add an operator. Its result has the first input's type and shape, unless told."""
        shape = inputs[0].shape if shape is None else shape
        output = Value(dtype or inputs[0].dtype, tuple(map(int, shape)))
        self.operators.append(Operator(kind, tuple(inputs), (output,), attributes, self.module))
        return output

    def copy(
        self,
        operator: Operator,
        value: Value,
        dtype: DType | None = None,
        shape: Sequence[int] | None = None,
    ) -> Value:
        """Add an operator again, with another first input."""
        shape = operator.output.shape if shape is None else shape
        output = Value(dtype or operator.output.dtype, tuple(shape))
        inputs = (value, *operator.inputs[1:])
        self.operators.append(replace(operator, inputs=inputs, outputs=(output,)))
        return output

    def scalar(self, number: int, like: Value) -> Value:
        """A constant that broadcasts against a value."""
        return constant(np.full([1] * len(like.shape), number), like.dtype)

    def binary(self, kind: str, left: Value, right: Value | int, **attributes: Any) -> Value:
        """Add a broadcasting operator whose result has the type of its operands."""
        if not isinstance(right, Value):
            right = self.scalar(right, like=left)
        shape = np.broadcast_shapes(left.shape, right.shape)
        return self.add(kind, [left, right], shape=shape, **attributes)

    def multiply(self, left: Value, right: Value, shift: int = 0) -> Value:
        shape = np.broadcast_shapes(left.shape, right.shape)
        return self.add("MUL", [left, right, constant([shift], DType.INT8)], DType.INT32, shape)

    def rescale(
        self,
        value: Value,
        dtype: DType,
        multiplier: ArrayLike = 1 << 30,
        shift: ArrayLike = 30,
        input_zero_point: int = 0,
        output_zero_point: int = 0,
        rounding: Rounding = Rounding.SINGLE,
        scale32: bool = True,
    ) -> Value:
        """Scale by multiplier / 2**shift, by default 1. Sequences scale each channel."""
        multipliers = constant(np.atleast_1d(multiplier), DType.INT32 if scale32 else DType.INT16)
        operands = [
            value,
            multipliers,
            constant(np.atleast_1d(shift), DType.INT8),
            constant([input_zero_point], value.dtype),
            constant([output_zero_point], dtype),
        ]
        return self.add(
            "RESCALE",
            operands,
            dtype,
            scale32=scale32,
            rounding_mode=rounding,
            per_channel=multipliers.count > 1,
            input_unsigned=False,
            output_unsigned=False,
        )

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        if value.shape == tuple(shape):
            return value
        if value.data is not None:
            return constant(value.data.reshape(shape), value.dtype)
        return self.add("RESHAPE", [value, constant(shape, DType.SHAPE)], shape=shape)

    def transpose(self, value: Value, perms: Sequence[int]) -> Value:
        if value.data is not None:
            return constant(value.data.transpose(perms), value.dtype)
        shape = [value.shape[axis] for axis in perms]
        return self.add("TRANSPOSE", [value], shape=shape, perms=tuple(perms))

    def slice(self, value: Value, start: Sequence[int], size: Sequence[int]) -> Value:
        if value.data is not None:
            box = tuple(slice(i, i + n) for i, n in zip(start, size, strict=True))
            return constant(value.data[box], value.dtype)
        bounds = [constant(start, DType.SHAPE), constant(size, DType.SHAPE)]
        return self.add("SLICE", [value, *bounds], shape=size)

    def tile(self, value: Value, counts: Sequence[int]) -> Value:
        if all(count == 1 for count in counts):
            return value
        shape = np.multiply(value.shape, counts).tolist()
        return self.add("TILE", [value, constant(counts, DType.SHAPE)], shape=shape)

    def pad(self, value: Value, pairs: Sequence[Sequence[int]], fill: int) -> Value:
        if not np.any(pairs):
            return value
        operands = [value, constant(np.ravel(pairs), DType.SHAPE), constant([fill], value.dtype)]
        return self.add("PAD", operands, shape=np.sum(pairs, axis=1) + value.shape)

    def concat(self, values: Sequence[Value], axis: int) -> Value:
        shape = list(values[0].shape)
        shape[axis] = sum(value.shape[axis] for value in values)
        return self.add("CONCAT", values, shape=shape, axis=axis)

    def finish(self, *outputs: Value) -> Graph:
        return Graph(tuple(self.inputs), outputs, tuple(self.operators))
