"""Chooses the form of each weighted layer in which Vela scales it most nearly as LiteRT does.

With a 64-bit bias, Vela keeps 15 bits of a 16-bit layer's scale. So does LiteRT in a convolution,
but not in a fully connected layer.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import DTypeLike

from armsdk.spec.npu import Family
from armsdk.tflite.graph import Graph, Operator, Tensor

_DENSE = "FULLY_CONNECTED"
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", _DENSE, "TRANSPOSE_CONV")
_COARSE_SCALE = 2**14  # A scale that is a whole multiple of one over this gives many exact ties.


def for_vela(graph: Graph, family: Family) -> Graph:
    return replace(graph, operators=tuple(_adapted(op, family) for op in graph.operators))


def with_short_scales(graph: Graph, on_npu: set[Operator], family: Family) -> Graph | None:
    """A graph on which LiteRT keeps as few bits of each scale as Vela; None if it does anyway."""

    def as_computed(operator: Operator) -> Iterator[Operator]:
        if operator not in on_npu or not _is_16x8(operator):
            yield operator
            return
        adapted = _adapted(operator, family)
        is_short = not any(tensor.dtype == np.int32 for tensor in adapted.operands[2:])
        if operator.kind == _DENSE:
            yield from _as_convolution(adapted) if is_short else [operator]
        else:
            yield adapted

    operators = tuple(part for operator in graph.operators for part in as_computed(operator))
    return None if operators == graph.operators else replace(graph, operators=operators)


def _adapted(operator: Operator, family: Family) -> Operator:
    adapted = _with_exact_scales(operator)
    if not _is_16x8(operator):
        return adapted
    if family is Family.U85:
        # It has room for 15 bits alone, and Vela 5.2 would put the lowest ones there.
        bias = operator.inputs[-1]
        is_narrow = bias and bias.dtype == np.int32 and bias.data is not None
        return _with_bias(adapted, np.int64) if is_narrow else adapted
    if operator.kind == _DENSE and _sums_fit_32_bits(operator):
        return _with_bias(adapted, np.int32)
    return adapted


def _is_16x8(operator: Operator) -> bool:
    return operator.kind in _WEIGHTED and operator.output.dtype == np.int16


def _sums_fit_32_bits(operator: Operator) -> bool:
    """For any input: with a 32-bit bias the accumulators are no wider."""
    weights, *bias = (tensor.data for tensor in operator.operands[1:])
    if weights is None or any(offsets is None for offsets in bias):
        return False
    reach = (np.abs(weights.astype(np.int64)).sum(axis=1) << 15) + np.abs(np.array(bias)).sum(
        axis=0
    )
    return bool(reach.max() <= np.iinfo(np.int32).max)


def _with_bias(operator: Operator, dtype: DTypeLike) -> Operator:
    """Gives a layer without a bias one of zeros."""
    count = 3 if operator.kind == "TRANSPOSE_CONV" else 2
    operands, bias = operator.operands[:count], operator.operands[count:]
    x, weights = operands[0 if count == 2 else 2], operands[1]
    values = np.asarray(bias[0].data) if bias else np.zeros(weights.shape[0])
    scales = tuple(np.multiply(x.scales, weights.scales))
    typed = Tensor(
        -1, "", np.dtype(dtype), values.shape, values.astype(dtype), scales, (0,) * len(scales)
    )
    return replace(operator, inputs=(*operands, typed))


def _with_exact_scales(dense: Operator) -> Operator:
    """Give each channel its own scale: Vela would multiply a single one in float32."""
    if dense.kind != _DENSE:
        return dense
    x, weights = dense.operands[:2]
    if weights.data is None or weights.dtype != np.int8 or not (x.grid and dense.output.grid):
        return dense
    if not weights.scales or any(weights.zero_points):
        return dense
    scales = np.broadcast_to(np.array(weights.scales, np.float32), weights.shape[0])
    # LiteRT takes ties away from zero and the NPU up, unless the scale is a trifle larger.
    has_ties = np.multiply(x.scales, scales) / dense.output.scales * _COARSE_SCALE % 1 == 0
    scales = np.where(has_ties, np.nextafter(scales, np.float32(np.inf)), scales)
    weights = replace(
        weights, scales=tuple(scales.tolist()), zero_points=(0,) * len(scales), axis=0
    )
    return replace(dense, inputs=(x, weights, *dense.inputs[2:]))


def _as_convolution(dense: Operator) -> Iterator[Operator]:
    x, weights, bias = _with_bias(dense, np.int64).operands
    units, depth = weights.shape
    rows = x.size // x.dtype.itemsize // depth
    image, filters = (
        replace(x, shape=(1, 1, rows, depth)),
        replace(weights, shape=(units, 1, 1, depth), data=None),
    )
    result = replace(dense.output, shape=(1, 1, rows, units))
    options = schema.Conv2DOptionsT(
        strideW=1, strideH=1, fusedActivationFunction=dense.option("fusedActivationFunction")
    )
    yield _reshape(x, image)
    yield _reshape(weights, filters)
    yield _operator(
        "CONV_2D",
        (image, filters, bias),
        result,
        builtinOptionsType=schema.BuiltinOptions.Conv2DOptions,
        builtinOptions=options,
    )
    yield _reshape(result, dense.output)


def _reshape(source: Tensor, target: Tensor) -> Operator:
    sizes = np.array(target.shape, np.int32)
    return _operator("RESHAPE", (source, Tensor(-1, "", sizes.dtype, sizes.shape, sizes)), target)


def _operator(kind: str, inputs: tuple[Tensor, ...], output: Tensor, **fields: object) -> Operator:
    number = getattr(schema.BuiltinOperator, kind)
    code = schema.OperatorCodeT(deprecatedBuiltinCode=number, builtinCode=number)
    return Operator(-1, kind, inputs, (output,), code, schema.OperatorT(**fields))
