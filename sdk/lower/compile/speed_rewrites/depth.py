"""Steers Vela away from a slow order of weights on Ethos-U85."""

import numpy as np

from armsdk.tosa import Builder, DType, Graph, Operator, Value, constant, rewrite

# Up to 32 input channels, Vela reads even a 1x1 kernel kernel-first, which pads one tap to five.
# Up to 8 that is no slower, and from 33 it reads depth-first.
_SLOW_DEPTHS = range(9, 33)
_FAST_DEPTH = 48
# With more pixels the weights are no longer the bottleneck, and the copy would be.
_MOST_PIXELS = 16


def pad_shallow_inputs(graph: Graph) -> Graph:
    """Give small fully connected layers more input channels, all of weight zero."""
    return rewrite(graph, _pad)


def _pad(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind != "CONV2D":
        return None
    value, weights, bias, zero, weight_zero = operator.inputs
    depth = value.shape[3]
    if weights.data is None or weights.shape[1:3] != (1, 1) or value.dtype is not DType.INT8:
        return None
    if depth not in _SLOW_DEPTHS or value.count > depth * _MOST_PIXELS:
        return None
    padding = [(0, 0), (0, 0), (0, 0), (0, _FAST_DEPTH - depth)]
    operands = [value, constant(np.ravel(padding), DType.SHAPE), zero]
    padded = builder.add("PAD", operands, shape=(*value.shape[:3], _FAST_DEPTH))
    wider = np.pad(weights.data, padding, constant_values=weight_zero.integers[0])
    operands = [padded, constant(wider, weights.dtype), bias, zero, weight_zero]
    output = operator.output
    return builder.add("CONV2D", operands, output.dtype, output.shape, **operator.attributes)
