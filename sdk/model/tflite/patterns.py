"""Puts layers together again that the converter takes apart.

Each piece would be quantized by itself, which costs accuracy and cycles.
"""

from dataclasses import replace

import numpy as np

from armsdk.program.plan import Array
from armsdk.tflite.flatbuffer import write_tflite
from armsdk.tflite.graph import VIEWS, Operator, Subgraph, Tensor
from armsdk.tflite.litert import Litert

_NORM_PIECES = {
    "ADD",
    "DIV",
    "MEAN",
    "MUL",
    "NEG",
    "RSQRT",
    "SQRT",
    "SQUARE",
    "SQUARED_DIFFERENCE",
    "SUB",
    *VIEWS,
}
_MOST_PIECES = 24
_PROBE_SIZES = (1.0, 1e-3, 30.0)


def with_layers_restored(graph: Subgraph) -> Subgraph:
    writers = {tensor: operator for operator in graph.operators for tensor in operator.outputs}
    whole = {op: found for op in graph.operators if (found := _swish(op, writers))}
    for start, operator in enumerate(graph.operators):
        if operator.kind == "MEAN":
            whole |= _layer_norm(
                graph.operators[start : start + _MOST_PIECES], operator.operands[0]
            )
    return replace(graph, operators=tuple(whole.get(op, op) for op in graph.operators)).pruned()


def _swish(product: Operator, writers: dict[Tensor, Operator]) -> Operator | None:
    if product.kind != "MUL" or product.option("fusedActivationFunction"):
        return None
    for x, gate in (product.operands, product.operands[::-1]):
        if gate in writers and writers[gate].kind == "LOGISTIC" and writers[gate].operands == [x]:
            return product.part("SWISH", [x], product.output)
    return None


def _layer_norm(operators: tuple[Operator, ...], x: Tensor) -> dict[Operator, Operator]:
    """Known by its values, since each version of Keras orders the pieces in its own way."""
    known, pieces = {x}, []
    for operator in operators:
        if operator.kind in _NORM_PIECES and all(
            t in known or t.data is not None for t in operator.operands
        ):
            known.add(operator.output)
            pieces.append(operator)
    roots = [piece for piece in pieces if piece.kind in ("RSQRT", "SQRT")]
    sums = [piece for piece in pieces if roots and piece.output is roots[0].operands[0]]
    terms = [
        t.data
        for piece in sums
        if piece.kind == "ADD"
        for t in piece.operands
        if t.data is not None
    ]
    ends = [piece for piece in pieces if piece.output.shape == x.shape and x.shape]
    if len(terms) != 1 or terms[0].size != 1 or not ends:
        return {}

    epsilon, random = terms[0].item(), np.random.default_rng(0)
    probes = [
        (random.standard_normal(x.shape) + 0.5).astype(x.dtype) * size for size in _PROBE_SIZES * 3
    ]
    litert = Litert(write_tflite(Subgraph((x,), tuple(end.output for end in ends), tuple(pieces))))
    results = zip(*(litert.run([probe]) for probe in probes), strict=True)
    rows = np.reshape(probes, (-1, x.shape[-1])).astype(np.float64)
    plain = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + epsilon)
    for end, values in reversed(list(zip(ends, results, strict=True))):
        if line := _line_through(plain, np.reshape(values, plain.shape)):
            operands = x, *(Tensor.holding(term, x.dtype) for term in line)
            return {end: end.part("LAYER_NORM", operands, end.output, epsilon=epsilon)}
    return {}


def _line_through(x: Array, y: Array) -> tuple[Array, Array] | None:
    """Each column's gain and bias, if they give all of it."""
    with np.errstate(all="ignore"):
        gain = ((x - x.mean(0)) * y).mean(0) / x.var(0)
        bias = y.mean(0, dtype=np.float64) - gain * x.mean(0)
        return (gain, bias) if np.abs(gain * x + bias - y).max() < 4e-6 * np.abs(y).max() else None
