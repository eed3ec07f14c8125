"""Graphs to and from the bytes of a .tflite file."""

import copy
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from armsdk.errors import InputError
from armsdk.program.flatbuffer import DamagedFileError, Flatbuffer
from armsdk.program.plan import Array
from armsdk.program.tensor_types import SCALAR_TYPE_CODES, tensor_type
from armsdk.stages.heads import Suppression
from armsdk.tflite.detection import cut_before_post_processing
from armsdk.tflite.graph import CONVERSIONS, Operator, Subgraph, Tensor
from armsdk.tflite.mending import (
    dequantize_weights,
    kind_of,
    mend_axes,
    spell_out_svdf,
    widen_nibbles,
)

NPU_OPERATOR = "ethos-u"

_IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_LEFT_OUT = -1
_SERVED = "serving_default"
_CALLS = tuple(f"{role}SubgraphIndex" for role in ("body", "cond", "else", "init", "then"))
_TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
_DTYPES = {dtype.name: dtype for dtype in SCALAR_TYPE_CODES if dtype.kind != "c"}
# The schema's classes check no bounds themselves.
_DAMAGE = (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError)


@dataclass(frozen=True)
class TfliteFile:
    data: bytes  # For LiteRT: the user's own bytes, unless it needs them mended.
    graphs: dict[int, Subgraph]  # The one that the file serves, and then all that it calls.
    signature: str | None  # Its name, if it is not the file's first graph.
    other_signatures: tuple[str, ...]
    metadata: dict[str, bytes]
    suppression: Suppression | None

    @property
    def graph(self) -> Subgraph:
        return next(iter(self.graphs.values()))

    @property
    def operators(self) -> list[Operator]:
        return [operator for graph in self.graphs.values() for operator in graph.operators]

    def refuse_custom_operators(self) -> None:
        _refuse_custom(operator.kind for operator in self.operators if operator.is_custom)

    @property
    def notes(self) -> tuple[str, ...]:
        others = ", ".join(name[:100] for name in self.other_signatures)
        return (f"The file's other signatures were left out: {others}.",) if others else ()

    @property
    def is_float(self) -> bool:
        computed = [t for op in self.operators if op.kind not in CONVERSIONS for t in op.outputs]
        return any(t.dtype.kind == "f" for t in computed) and not any(t.scales for t in computed)


def read_tflite(data: bytes) -> TfliteFile:
    """Raises InputError if the file is damaged, or holds a kind of tensor that cannot run."""
    Flatbuffer(data, _IDENTIFIER, ".tflite")
    with _damage_explained():
        model = schema.ModelT.InitFromPackedBuf(data, 0)
        for buffer in model.buffers:
            if buffer.offset > 1:  # Some converters put the data after the flatbuffer.
                buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        suppression = cut_before_post_processing(model)
        is_mended = (
            mend_axes(model) | widen_nibbles(model) | dequantize_weights(model) | bool(suppression)
        )
        signatures = {_text(x.signatureKey): x.subgraphIndex for x in model.signatureDefs or ()}
        name = min(signatures, key=lambda key: (key != _SERVED, signatures[key]), default="")
        main = signatures.pop(name, 0)
        graphs = _graphs_from(model, main)
        metadata = {_text(x.name): _content(model, x.buffer) for x in model.metadata or ()}
        if not graphs[main].inputs or not graphs[main].outputs:
            raise InputError("The model needs at least one input and one output.")
        data = _packed(model) if spell_out_svdf(model) or is_mended else data
        return TfliteFile(
            data, graphs, name if main else None, tuple(signatures), metadata, suppression
        )


def _refuse_custom(kinds: Iterable[str]) -> None:
    if custom := dict.fromkeys(kind for kind in kinds if kind not in ("", NPU_OPERATOR)):
        raise InputError(
            f"The model has custom operators, whose code is not in the file: {', '.join(custom)}. "
            "Build the model without them, and do their work in your own code."
        )


def _graphs_from(model: Any, main: int) -> dict[int, Subgraph]:
    graphs, waiting = {}, [main]
    while waiting:
        if (index := waiting.pop()) < 0:
            raise IndexError(index)
        if index not in graphs:
            try:
                graphs[index] = _Reader(model, model.subgraphs[index]).graph()
            except InputError:  # An odd tensor is most likely of a custom operator's making.
                _refuse_custom(_text(code.customCode)[:100] for code in model.operatorCodes)
                raise
            called = (op.option(name, None) for op in graphs[index].operators for name in _CALLS)
            waiting += (index for index in called if index is not None)
    return graphs


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DamagedFileError("it is cut short, or its parts do not fit together") from error


class _Reader:
    def __init__(self, model: Any, graph: Any) -> None:
        self._model, self._main = model, graph
        self._tensors: dict[int, Tensor] = {}

    def graph(self) -> Subgraph:
        operators = tuple(self._operator(*item) for item in enumerate(self._main.operators or ()))
        inputs, outputs = (
            tuple(map(self._tensor, _integers(indices)))
            for indices in (self._main.inputs, self._main.outputs)
        )
        return Subgraph(inputs, outputs, operators).pruned()

    def _operator(self, index: int, stored: Any) -> Operator:
        code = self._model.operatorCodes[stored.opcodeIndex]
        inputs = tuple(
            None if i == _LEFT_OUT else self._tensor(i) for i in _integers(stored.inputs)
        )
        outputs, intermediates = (
            tuple(map(self._tensor, _integers(indices)))
            for indices in (stored.outputs, stored.intermediates)
        )
        kind = _text(code.customCode)[:100] or kind_of(code)
        return Operator(index, kind, inputs, outputs, code, stored, intermediates)

    def _tensor(self, index: int) -> Tensor:
        if index < 0:
            raise IndexError(index)
        if index not in self._tensors:
            self._tensors[index] = self._read_tensor(index, self._main.tensors[index])
        return self._tensors[index]

    def _read_tensor(self, index: int, stored: Any) -> Tensor:
        name, shape = _text(stored.name), _integers(stored.shape)
        kind = "sparse" if stored.sparsity else _TYPE_NAMES[stored.type]
        if kind == "resource":  # It only names a variable.
            return Tensor(index, name, np.dtype(object), ())
        if kind not in _DTYPES:
            raise InputError(
                f"Tensor {name[:100]!r} is {kind}, which armsdk cannot run. "
                "Convert the model with dense int8 or int4 weights."
            )
        if getattr(stored, "externalBuffer", 0):
            raise InputError(
                f"The data of tensor {name[:100]!r} is in another file. "
                "Convert the model with its weights inside."
            )
        if stored.quantization is not None and stored.quantization.detailsType:
            raise InputError(
                f"Tensor {name[:100]!r} is quantized in blocks, along several axes or in a custom "
                "way. Convert the model with one scale for each tensor or channel."
            )
        dtype = tensor_type(SCALAR_TYPE_CODES[_DTYPES[kind]], shape, tuple(range(len(shape)))).dtype
        data: Array | None = None
        if (content := _content(self._model, stored.buffer)) and not stored.isVariable:
            data = np.frombuffer(content, dtype).reshape(shape)
        tensor = Tensor(index, name, dtype, shape, data, is_variable=bool(stored.isVariable))

        grid = stored.quantization
        # Converters leave a scale of zero on tensors that they did not quantize.
        if grid is None or grid.scale is None or not np.any(grid.scale) or dtype.kind not in "iu":
            return tensor
        scales = tuple(map(float, grid.scale))
        if not all(0 <= scale < math.inf for scale in scales):
            raise DamagedFileError(f"tensor {name[:100]!r} has a scale that is not a size")
        zero_points = _integers(grid.zeroPoint) or (0,) * len(scales)
        return replace(tensor, scales=scales, zero_points=zero_points, axis=grid.quantizedDimension)


def _content(model: Any, index: int) -> bytes:
    data = model.buffers[index].data
    return b"" if data is None else bytes(data)


def _integers(vector: Iterable[Any] | None) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def write_tflite(graph: Subgraph) -> bytes:
    """Serialize a graph. Its tensors are numbered in their order."""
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
        for tensor in operator.outputs:  # Inside a loop, its shape is only a guess.
            main.tensors[positions[tensor]].shapeSignature = [-1] * len(tensor.shape)
        stored = copy.copy(operator.stored)
        stored.inputs, stored.outputs = listed(operator.inputs), listed(operator.outputs)
        stored.intermediates = listed(operator.intermediates) or None
        stored.opcodeIndex = len(model.operatorCodes)
        model.operatorCodes.append(operator.code)
        main.operators.append(stored)
    model.subgraphs = [main]
    spell_out_svdf(model)
    return _packed(model)


def _packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=_IDENTIFIER)
    return bytes(builder.Output())


def _stored_tensor(tensor: Tensor, buffers: list[Any]) -> Any:
    stored = schema.TensorT()
    stored.name, stored.shape = str(tensor.index), list(tensor.shape)
    stored.type = getattr(schema.TensorType, tensor.dtype.name.upper())
    stored.isVariable = tensor.is_variable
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
