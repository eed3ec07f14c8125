"""Holds the TOSA value of each tensor of a file while its operators are imported."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armsdk.spec.npu import Family
from armsdk.tflite.graph import Subgraph, Tensor
from armsdk.tflite.rules import RuleTable
from armsdk.tosa import Builder, DType, Graph, Value, constant

IMPORTS: RuleTable[Callable[..., Value | list[Value]]] = RuleTable()

# TOSA has neither uint8 nor int64. Inside a graph, the one is moved down by 128 and the other
# is its low half, which is all of an index.
_TYPES = {
    "bool": DType.BOOL,
    "int8": DType.INT8,
    "uint8": DType.INT8,
    "int16": DType.INT16,
    "int32": DType.INT32,
    "int64": DType.INT32,
}


def type_of(tensor: Tensor) -> DType:
    if tensor.dtype.name not in _TYPES:
        raise ValueError(f"the NPU has no {tensor.dtype.name}")
    return _TYPES[tensor.dtype.name]


def offset_of(tensor: Tensor) -> int:
    """What is taken off its codes inside a graph."""
    return 128 * (tensor.dtype == np.uint8)


def zero_of(tensor: Tensor) -> int:
    return tensor.zero_point - offset_of(tensor)


def zero_operand(tensor: Tensor) -> Value:
    return constant([zero_of(tensor)], type_of(tensor))


def require_codes(*tensors: Tensor) -> None:
    for tensor in tensors:
        if not tensor.grid or not tensor.scale:
            raise ValueError(f"tensor {tensor.name[:100]!r} is not quantized to 8 or 16 bits")
        if tensor.dtype.itemsize > 1 and tensor.zero_point:
            raise ValueError(f"tensor {tensor.name[:100]!r} has 16 bits and a zero point")


class Importer(Builder):
    """Indexed by a tensor, it gives its value. One without axes has one axis here."""

    def __init__(self, graph: Subgraph, family: Family) -> None:
        super().__init__()
        self.family = family
        self._values: dict[Tensor, Value] = {}
        for tensor in graph.inputs:
            self.module = next(op.layer for op in graph.operators if tensor in op.inputs)
            self[tensor] = self._from_bytes(tensor)

    def __getitem__(self, tensor: Tensor) -> Value:
        if tensor.dtype == np.int64:
            raise ValueError("the NPU has no int64")
        return self.low_half(tensor)

    def __setitem__(self, tensor: Tensor, value: Value) -> None:
        if value.dtype is not type_of(tensor) or value.count != math.prod(tensor.shape):
            raise ValueError(f"its result is {value.dtype.name}{list(value.shape)}")
        self._values[tensor] = self.reshape(value, tensor.shape or (1,))

    def low_half(self, tensor: Tensor) -> Value:
        if not tensor.size:
            raise ValueError("it has an empty tensor")
        if tensor not in self._values and tensor.data is not None:
            self[tensor] = constant(
                tensor.data.astype(np.int64) - offset_of(tensor), type_of(tensor)
            )
        return self._values[tensor]

    def aligned(self, *tensors: Tensor) -> list[Value]:
        """With as many axes each, so that they broadcast."""
        values = [self[tensor] for tensor in tensors]
        rank = max(len(value.shape) for value in values)
        return [self.reshape(x, (1,) * (rank - len(x.shape)) + x.shape) for x in values]

    def finish_with(self, tensors: Sequence[Tensor]) -> Graph:
        outputs: list[Value] = []
        for tensor in tensors:
            value = self._to_bytes(tensor)
            is_taken = value in (*self.inputs, *outputs) or value.data is not None
            outputs.append(self.add("IDENTITY", [value]) if is_taken else value)
        return self.finish(*outputs)

    def _from_bytes(self, tensor: Tensor) -> Value:
        if tensor.dtype == np.int64:
            halves = self.input(DType.INT32, (math.prod(tensor.shape), 2))
            return self.slice(halves, (0, 0), (halves.shape[0], 1))
        value = self.input(type_of(tensor), tensor.shape or (1,))
        return self._moved_by_128(value, "input_unsigned") if offset_of(tensor) else value

    def _to_bytes(self, tensor: Tensor) -> Value:
        value = self._values[tensor]
        if tensor.dtype == np.int64:
            low = self.reshape(value, (value.count, 1))
            return self.concat([low, self.binary("MAXIMUM", self.binary("MINIMUM", low, 0), -1)], 1)
        return self._moved_by_128(value, "output_unsigned") if offset_of(tensor) else value

    def _moved_by_128(self, value: Value, unsigned_side: str) -> Value:
        zeros = (0, -128) if unsigned_side == "input_unsigned" else (-128, 0)
        result = self.rescale(value, DType.INT8, 1 << 30, 30, *zeros)
        last = self.operators.pop()
        self.operators.append(replace(last, attributes={**last.attributes, unsigned_side: True}))
        return result
