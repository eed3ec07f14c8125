"""Writes a TFLite model of one operator, with random quantization."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, DTypeLike

from armsdk.program.plan import Array
from testkit.random_graphs.builder import Dice

_SCHEMA_VERSION = 3
_LAST_BYTE_CODE = 127  # Older readers take the operator's code from a signed byte.


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float
    zero_point: int


class ModelBuilder(Dice):
    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        self.inputs: list[Tensor] = []
        self._tensors: list[Any] = []
        self._buffers = [schema.BufferT()]

    def tensor(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        scale: ArrayLike | None = None,
        zero_point: int | None = None,
        channel_axis: int = 0,
    ) -> Tensor:
        """Without a zero point, 8-bit tensors draw one. Without a scale, nothing is quantized."""
        dtype = np.dtype(dtype)
        if zero_point is None:
            centre = 128 if dtype.kind == "u" else 0
            zero_point = centre + self.integer(-60, 60) if dtype.itemsize == 1 else 0
        entry = schema.TensorT()
        entry.name = f"tensor{len(self._tensors)}"
        entry.shape = [int(size) for size in shape]
        entry.type = getattr(schema.TensorType, dtype.name.upper())
        scales = np.atleast_1d(np.asarray(1 if scale is None else scale, np.float32))
        if scale is not None:
            entry.quantization = schema.QuantizationParametersT()
            entry.quantization.scale = scales
            entry.quantization.zeroPoint = [zero_point] * len(scales)
            entry.quantization.quantizedDimension = channel_axis
        self._tensors.append(entry)
        index = len(self._tensors) - 1
        return Tensor(index, tuple(entry.shape), dtype, float(scales[0]), zero_point)

    def like(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        """A tensor with the same type and quantization."""
        return self.tensor(shape, tensor.dtype, tensor.scale, tensor.zero_point)

    def input(self, shape: Sequence[int], dtype: DTypeLike, reach: float = 4) -> Tensor:
        """An input whose values go up to about `reach`."""
        self.inputs.append(self.tensor(shape, dtype, self.scale(dtype, reach)))
        return self.inputs[-1]

    def scale(self, dtype: DTypeLike, reach: float) -> float:
        """Twelve significant bits, so that float32 holds the product of two scales."""
        return float(reach * self.integer(2500, 4095) / 2 ** (10 + 8 * np.dtype(dtype).itemsize))

    def constant(
        self, values: ArrayLike, dtype: DTypeLike, scale: ArrayLike | None = None, axis: int = 0
    ) -> Tensor:
        array = np.asarray(values).astype(dtype)
        tensor = self.tensor(array.shape, dtype, scale, 0, axis)
        self._tensors[-1].buffer = len(self._buffers)
        self._buffers.append(schema.BufferT())
        self._buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return tensor

    def sample(self) -> list[Array]:
        limits = [np.iinfo(tensor.dtype) for tensor in self.inputs]
        return [
            self.rng.integers(limit.min, limit.max, tensor.shape, tensor.dtype, endpoint=True)
            for tensor, limit in zip(self.inputs, limits, strict=True)
        ]

    def finish(
        self, kind: str, inputs: Sequence[Tensor], output: Tensor, options: str = "", **fields: Any
    ) -> bytes:
        """`options` names the operator's table in the schema, such as "Conv2D"."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, _LAST_BYTE_CODE)
        operator = schema.OperatorT()
        operator.inputs = [tensor.index for tensor in inputs]
        operator.outputs = [output.index]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)

        graph = schema.SubGraphT()
        graph.name, graph.tensors, graph.operators = "main", self._tensors, [operator]
        graph.inputs, graph.outputs = [tensor.index for tensor in self.inputs], [output.index]
        model = schema.ModelT()
        model.version, model.operatorCodes = _SCHEMA_VERSION, [code]
        model.subgraphs, model.buffers = [graph], self._buffers
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
