"""Layers with too few channels for the MAC array of an Ethos-U85."""

import numpy as np

from armsdk.lower.compile.speed_rewrites.layers import ConvLayer
from armsdk.tosa import Builder, DType, Graph, Operator, Value, constant, rewrite

# Up to 32 input channels, Vela reads even a 1x1 kernel kernel-first, which pads one tap to five.
# Up to 16 no other form has fewer weights to decode, and from 33 it reads depth-first.
_SLOW_DEPTHS = range(17, 33)
_FAST_DEPTH = 48
_TAP_DEPTH = 8
# With more pixels the weights are no longer the bottleneck, and the copy would be.
_MOST_PIXELS = 16


def pad_shallow_inputs(graph: Graph) -> Graph:
    """Fill the taps of small fully connected layers, or give them channels of weight zero."""
    return rewrite(rewrite(graph, _spread), _pad)


def _spread(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """A single pixel can be read as a row of thinner ones, which needs no copy."""
    layer = ConvLayer.ending_at(graph, operator)
    if not layer or not layer.is_pointwise or layer.input.count != layer.input.shape[3]:
        return None
    taps, rest = divmod(layer.input.count, _TAP_DEPTH)
    if rest or layer.input.count not in _SLOW_DEPTHS:
        return None
    row = builder.reshape(layer.input, (1, 1, taps, _TAP_DEPTH))
    return layer.build(builder, row, layer.weights.reshape(-1, 1, taps, _TAP_DEPTH))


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


def densify_depthwise(graph: Graph) -> Graph:
    """Run a thin depthwise layer as a full convolution with diagonal weights.

    A depthwise step takes 16 channels, so half of it is idle. The full one takes eight, and its
    weights are sparse enough for the mode that skips two of every four.
    """
    return rewrite(graph, _densify)


def _densify(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    layer = ConvLayer.ending_at(graph, operator)
    if not layer or layer.convolution.kind == "CONV2D" or layer.input.shape[3] == 1:
        return None
    return layer.build(builder, layer.input, layer.weights)
