"""Graphs to and from the bytes of a .tflite file."""

import copy
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError, Flatbuffer
from armsdk.program.plan import Array
from armsdk.program.tensor_types import SCALAR_TYPE_CODES, tensor_type
from armsdk.tflite.graph import Operator, Subgraph, Tensor

_IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_LEFT_OUT = -1
_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
_DTYPES = {dtype.name: dtype for dtype in SCALAR_TYPE_CODES}
# The schema's classes check no bounds themselves.
_DAMAGE = (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError)


@dataclass(frozen=True)
class TfliteFile:
    data: bytes
    graph: Subgraph  # The main one. Others are only reached through operators that are refused.
    metadata: dict[str, bytes]


def read_tflite(data: bytes) -> TfliteFile:
    """Raises InputError if the file is damaged, or holds a kind of tensor that cannot run."""
    Flatbuffer(data, _IDENTIFIER, ".tflite")
    with _damage_explained():
        reader = _Reader(data)
        return TfliteFile(data, reader.graph(), reader.metadata())


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DamagedFileError("it is cut short, or its parts do not fit together") from error


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._model = schema.ModelT.InitFromPackedBuf(data, 0)
        self._main = self._model.subgraphs[0]
        self._tensors: dict[int, Tensor] = {}

    def metadata(self) -> dict[str, bytes]:
        return {_text(item.name): self._buffer(item.buffer) for item in self._model.metadata or ()}

    def graph(self) -> Subgraph:
        operators = tuple(self._operator(*item) for item in enumerate(self._main.operators or ()))
        inputs, outputs = (
            tuple(map(self._tensor, _integers(indices)))
            for indices in (self._main.inputs, self._main.outputs)
        )
        if not inputs or not outputs:
            raise InputError("The model needs at least one input and one output.")
        return Subgraph(inputs, outputs, operators).pruned()

    def _operator(self, index: int, stored: Any) -> Operator:
        code = self._model.operatorCodes[stored.opcodeIndex]
        number = max(
            code.builtinCode, code.deprecatedBuiltinCode
        )  # Old files have only the latter.
        kind = _text(code.customCode)[:100] or _KINDS.get(number, f"operator number {number}")
        indices = _integers(stored.inputs)
        held = (self._main.tensors[i] for i in indices if i != _LEFT_OUT)
        if kind.endswith("_VARIABLE") or kind == "VAR_HANDLE" or any(t.isVariable for t in held):
            raise InputError(
                f"{kind} keeps state in variables, which armsdk does not run from a .tflite. "
                "Make the state an input and an output of the model, or unroll it."
            )
        inputs = tuple(None if i == _LEFT_OUT else self._tensor(i) for i in indices)
        outputs = tuple(map(self._tensor, _integers(stored.outputs)))
        return Operator(index, kind, inputs, outputs, code, stored)

    def _tensor(self, index: int) -> Tensor:
        if index < 0:
            raise IndexError(index)
        if index not in self._tensors:
            self._tensors[index] = self._read_tensor(index, self._main.tensors[index])
        return self._tensors[index]

    def _read_tensor(self, index: int, stored: Any) -> Tensor:
        name, shape = _text(stored.name), _integers(stored.shape)
        kind = "sparse" if stored.sparsity else _TYPE_NAMES[stored.type]
        if kind not in _DTYPES:
            raise InputError(
                f"Tensor {name[:100]!r} is {kind}, which armsdk cannot run. "
                "Convert the model with dense int8 weights."
            )
        dtype = tensor_type(SCALAR_TYPE_CODES[_DTYPES[kind]], shape, tuple(range(len(shape)))).dtype
        data: Array | None = None
        if content := self._buffer(stored.buffer):
            data = np.frombuffer(content, dtype).reshape(shape)

        grid = stored.quantization
        # Converters leave a scale of zero on tensors that they did not quantize.
        if grid is None or grid.scale is None or not np.any(grid.scale) or dtype.kind not in "iu":
            return Tensor(index, name, dtype, shape, data)
        scales = tuple(map(float, grid.scale))
        if not all(0 <= scale < math.inf for scale in scales):
            raise DamagedFileError(f"tensor {name[:100]!r} has a scale that is not a size")
        zero_points = _integers(grid.zeroPoint) or (0,) * len(scales)
        return Tensor(index, name, dtype, shape, data, scales, zero_points, grid.quantizedDimension)

    def _buffer(self, index: int) -> bytes:
        buffer = self._model.buffers[index]
        if buffer.offset > 1:  # Some converters put the data after the flatbuffer.
            return np.frombuffer(self._data, np.uint8, buffer.size, buffer.offset).tobytes()
        return b"" if buffer.data is None else bytes(buffer.data)


def _integers(vector: Iterable[Any] | None) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def write_tflite(graph: Subgraph) -> bytes:
    """Serialize a graph. Each tensor is named by its index in the user's file."""
    model = schema.ModelT()
    model.version, model.buffers, model.operatorCodes = _SCHEMA_VERSION, [schema.BufferT()], []
    positions: dict[Tensor | None, int] = {tensor: i for i, tensor in enumerate(graph.tensors)}

    def listed(tensors: Sequence[Tensor | None]) -> list[int]:
        return [positions.get(tensor, _LEFT_OUT) for tensor in tensors]

    main = schema.SubGraphT()
    main.name, main.operators = "main", []
    main.inputs, main.outputs = listed(graph.inputs), listed(graph.outputs)
    main.tensors = [_stored_tensor(tensor, model.buffers) for tensor in graph.tensors]
    for operator in graph.operators:
        stored = copy.copy(operator.stored)
        stored.inputs, stored.outputs = listed(operator.inputs), listed(operator.outputs)
        stored.opcodeIndex, stored.intermediates = len(model.operatorCodes), None
        model.operatorCodes.append(operator.code)
        main.operators.append(stored)
    model.subgraphs = [main]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=_IDENTIFIER)
    return bytes(builder.Output())


def _stored_tensor(tensor: Tensor, buffers: list[Any]) -> Any:
    stored = schema.TensorT()
    stored.name, stored.shape = str(tensor.index), list(tensor.shape)
    stored.type = getattr(schema.TensorType, tensor.dtype.name.upper())
    if tensor.scales:
        stored.quantization = schema.QuantizationParametersT()
        stored.quantization.scale = np.array(tensor.scales, np.float32)
        stored.quantization.zeroPoint = np.array(tensor.zero_points, np.int64)
        stored.quantization.quantizedDimension = tensor.axis
    if tensor.data is not None:
        stored.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = np.frombuffer(tensor.data.tobytes(), np.uint8)
    return stored
