"""Edits a file, in the schema's own classes, where LiteRT would not compute what it means.

Each function says whether it changed anything.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_TYPES = schema.TensorType


def kind_of(code: Any) -> str:
    number = max(code.builtinCode, code.deprecatedBuiltinCode)  # Old files have only the latter.
    return str(_KINDS.get(number, f"operator number {number}"))


def mend_axes(model: Any) -> bool:
    """Old converters gave a bias the channel axis of its weights, which LiteRT now refuses."""
    wrong = [
        tensor.quantization
        for graph in model.subgraphs
        for tensor in graph.tensors or ()
        if tensor.quantization and tensor.quantization.quantizedDimension
        if tensor.shape is not None and len(tensor.shape) == 1
    ]
    for quantization in wrong:
        quantization.quantizedDimension = 0
    return bool(wrong)


def widen_nibbles(model: Any) -> bool:
    """Hold 4-bit weights in bytes. Their codes stay, and so the NPU's encoding packs them again."""
    tensors = [x for graph in model.subgraphs for x in graph.tensors or () if x.type == _TYPES.INT4]
    constants = [x for x in tensors if model.buffers[x.buffer].data is not None]
    for tensor in constants:
        packed = np.asarray(model.buffers[tensor.buffer].data, np.uint8)
        codes = np.stack([packed << 4, packed], 1).view(np.int8).ravel() >> 4
        model.buffers.append(schema.BufferT())
        model.buffers[-1].data = codes[: math.prod(tensor.shape)].view(np.uint8)
        tensor.type, tensor.buffer = _TYPES.INT8, len(model.buffers) - 1
    return bool(constants)


def dequantize_weights(model: Any) -> bool:
    """Make a dynamic-range model a float one. LiteRT would round its activations on the way."""
    changed = False
    for graph in model.subgraphs:
        editor, floats = _Editor(model, graph), {}
        for operator in editor.old_operators:
            is_float = any(
                graph.tensors[i].type == _TYPES.FLOAT32 for i in _listed(operator.outputs)
            )
            if is_float and editor.kind(operator) not in ("CAST", "CUSTOM", "DEQUANTIZE"):
                operator.inputs = _listed(operator.inputs)
                for place, index in enumerate(operator.inputs):
                    if index >= 0 and editor.is_coded_constant(index):
                        if index not in floats:
                            real = editor.tensor(graph.tensors[index].shape, _TYPES.FLOAT32)
                            floats[index] = editor.add("DEQUANTIZE", [index], real)
                        operator.inputs[place], changed = floats[index], True
            graph.operators.append(operator)
    return changed


def spell_out_svdf(model: Any) -> bool:
    """LiteRT for microcontrollers has an SVDF with 8-bit state, whose bytes LiteRT would overrun.

    Two convolutions round in the same way.
    """
    changed = False
    for graph in model.subgraphs:
        editor = _Editor(model, graph)
        for operator in editor.old_operators:
            is_svdf = editor.kind(operator) == "SVDF"
            if is_svdf and graph.tensors[operator.inputs[4]].type == _TYPES.INT8:
                _add_svdf(editor, operator)
                changed = True
            else:
                graph.operators.append(operator)
    return changed


def _add_svdf(editor: "_Editor", svdf: Any) -> None:
    """Its codes go by with a scale of 1, so that each factor is that of the weights alone."""
    indices = [*_listed(svdf.inputs), svdf.outputs[0]]
    x, features, times, _, state, y = (editor.graph.tensors[index] for index in indices)
    batch, (filters, memory), units = x.shape[0], times.shape, y.shape[1]
    taps = filters * memory // units

    def codes(like: Any, *shape: int) -> int:
        return editor.tensor(shape, _TYPES.INT8, 1.0, like.quantization.zeroPoint[0])

    def reshaped(source: int, target: int) -> int:
        shape = editor.constant(np.int32(editor.graph.tensors[target].shape))
        return editor.add("RESHAPE", [source, shape], target)

    def layer(kind: str, source: int, weights: Any, ends: Sequence[Any], bias: Any) -> int:
        before, own, after = (np.float32(tensor.quantization.scale[0]) for tensor in ends)
        factor = float(before * own / after)
        options = schema.Conv2DOptionsT() if kind == "CONV_2D" else schema.DepthwiseConv2DOptionsT()
        options.padding, options.strideW, options.strideH = schema.Padding.VALID, 1, 1
        operands = [source, editor.constant(weights, factor), editor.constant(bias, factor)]
        return editor.add(kind, operands, codes(ends[2], batch, 1, 1, len(bias)), options)

    image = reshaped(indices[0], codes(x, batch, 1, 1, x.shape[1]))
    weights = editor.values(features, np.int8).reshape(filters, 1, 1, -1)
    newest = layer("CONV_2D", image, weights, (x, features, state), np.zeros(filters, np.int32))
    state.shape = [batch, filters, memory]

    def sliced(source: int, start: int, target: int) -> int:
        bounds = [0, 0, start], [batch, filters, memory - start]
        return editor.add(
            "SLICE", [source, *map(editor.constant, np.array(bounds, np.int32))], target
        )

    kept = sliced(indices[4], 1, codes(state, batch, filters, memory - 1))
    parts = [kept, reshaped(newest, codes(state, batch, filters, 1))]
    joining = schema.ConcatenationOptionsT(axis=2)
    new = editor.add("CONCATENATION", parts, codes(state, *state.shape), joining)
    sliced(new, 0, indices[4])  # LiteRT would make a reshape share its bytes, and not copy them.

    rows = [
        reshaped(new, codes(state, batch, 1, units, taps)),
        editor.constant(np.array([0, 1, 3, 2], np.int32)),
    ]
    image = editor.add("TRANSPOSE", rows, codes(state, batch, 1, taps, units))
    weights = editor.values(times, np.int8).reshape(1, 1, units, taps).swapaxes(2, 3)
    bias = np.zeros(units, np.int32)
    if indices[3] >= 0:
        bias = editor.values(editor.graph.tensors[indices[3]], np.int32)
    reshaped(layer("DEPTHWISE_CONV_2D", image, weights, (state, times, y), bias), indices[5])


def _listed(indices: Any) -> list[int]:
    return [] if indices is None else list(map(int, indices))


class _Editor:
    """Takes the operators out of a graph, so that they can be put back with others between."""

    def __init__(self, model: Any, graph: Any) -> None:
        self._model, self.graph = model, graph
        self.old_operators, graph.operators = graph.operators or [], []

    def kind(self, operator: Any) -> str:
        return kind_of(self._model.operatorCodes[operator.opcodeIndex])

    def is_coded_constant(self, index: int) -> bool:
        tensor = self.graph.tensors[index]
        grid, data = tensor.quantization, self._model.buffers[tensor.buffer].data
        is_coded = tensor.type in (_TYPES.INT8, _TYPES.UINT8) and grid and grid.scale is not None
        return bool(is_coded and data is not None and len(data))

    def values(self, tensor: Any, dtype: type[np.generic]) -> Any:
        data = bytes(self._model.buffers[tensor.buffer].data)
        return np.frombuffer(data, dtype, math.prod(tensor.shape))

    def tensor(self, shape: Any, dtype: int, scale: float | None = None, zero: int = 0) -> int:
        self._model.buffers.append(schema.BufferT())
        tensor = schema.TensorT(_listed(shape), dtype, len(self._model.buffers) - 1, "")
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero])
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Any, scale: float | None = None) -> int:
        index = self.tensor(values.shape, getattr(_TYPES, values.dtype.name.upper()), scale)
        self._model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def add(self, kind: str, inputs: Sequence[int], output: int, options: Any = None) -> int:
        number = getattr(schema.BuiltinOperator, kind)
        self._model.operatorCodes.append(schema.OperatorCodeT(number, builtinCode=number))
        operator = schema.OperatorT(len(self._model.operatorCodes) - 1, list(inputs), [output])
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
        self.graph.operators.append(operator)
        return output
