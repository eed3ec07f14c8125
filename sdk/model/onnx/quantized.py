"""Gives a QDQ graph the form of a model that PyTorch has quantized. No scale changes.

Constants are folded as floats, so that they can be moved like any others, and get their codes back
here. The NPU's codes are signed.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armsdk.model.onnx.nodes import Node, Nodes
from armsdk.program.plan import Array

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


def as_signed(codes: Array) -> Array:
    if codes.dtype.kind != "u":
        return codes
    half = 1 << 8 * codes.itemsize - 1
    return np.asarray(codes.astype(np.int64) - half).astype(f"i{codes.itemsize}")


def with_coded_constants(graph: Nodes) -> Nodes:
    grids = {
        _contents(values): (scales.ravel(), as_signed(zeros).ravel())
        for values, scales, zeros in graph.coded
        if zeros.dtype.kind in "iu" and zeros.itemsize <= 2  # A bias follows from the other scales.
    }
    nodes = []
    for node in _with_signed_codes(graph):
        operands = list(node.operands)
        for place, operand in enumerate(operands):
            grid = isinstance(operand, np.ndarray) and grids and grids.get(_contents(operand))
            name = f"{node.outputs[0]}/operand {place}"
            if grid and (source := _dequantizing(np.asarray(operand), *grid, node.name, name)):
                nodes.append(source)
                operands[place] = name
        nodes.append(replace(node, operands=tuple(operands)))
    return replace(graph, nodes=nodes)


def _contents(values: Array) -> bytes:
    """The same in whatever order the elements are."""
    return np.sort(values, None).tobytes()


def _dequantizing(values: Array, scales: Array, zeros: Array, layer: str, name: str) -> Node | None:
    zeros = np.broadcast_to(zeros, scales.shape)
    for axis in (
        axis for axis, size in enumerate(values.shape or (1,)) if len(scales) in (1, size)
    ):
        along = [-1 if other == axis else 1 for other in range(values.ndim)]
        steps = np.rint(values / scales.reshape(along))
        if np.array_equal(steps * scales.reshape(along), values):
            codes = np.asarray(steps + zeros.reshape(along)).astype(zeros.dtype)
            if len(scales) == 1:
                settings = {"scale": scales.item(), "zero_point": zeros}
                return Node(layer, _DEQUANTIZE, (codes,), (name,), settings)
            operands = codes, scales, zeros.astype(np.int64)
            return Node(layer, "armsdk.DequantizeChannels", operands, (name,), {"axis": axis})
    return None


def _with_signed_codes(graph: Nodes) -> Iterator[Node]:
    readers: dict[str, set[str]] = defaultdict(set)
    for node in graph.nodes:
        for name in node.sources:
            readers[name].add(node.kind)
    outputs = {name for name in graph.outputs if isinstance(name, str)}
    inner = {
        node.outputs[0]
        for node in graph.nodes
        if node.kind == _QUANTIZE and node.outputs[0] not in outputs
        if readers[node.outputs[0]] == {_DEQUANTIZE}
    }
    for node in graph.nodes:
        zero = node.settings.get("zero_point")
        if node.kind not in (_QUANTIZE, _DEQUANTIZE) or zero is None or zero.dtype.kind != "u":
            yield node
            continue
        signed = replace(node, settings=node.settings | {"zero_point": as_signed(zero)})
        codes = node.outputs[0] if node.kind == _QUANTIZE else node.sources[0]
        if codes in inner:
            yield signed
            continue
        # Others see these codes as they are, so the CPU converts between the two kinds.
        names = (f"{node.outputs[0]}/real",), (f"{node.outputs[0]}/signed",)
        if node.kind == _DEQUANTIZE:
            yield replace(node, outputs=names[0])
            yield replace(signed, kind=_QUANTIZE, operands=names[0], outputs=names[1])
            yield replace(signed, operands=names[1])
        else:
            yield replace(signed, outputs=names[1])
            yield replace(signed, kind=_DEQUANTIZE, operands=names[1], outputs=names[0])
            yield replace(node, operands=names[0])
