"""Padding that a model applies itself, as networks ported from Keras do."""

from dataclasses import replace

import numpy as np

from armsdk.tosa import Builder, Graph, Operator, Value, rewrite

_KERNEL_AXES = {"CONV2D": slice(1, 3), "DEPTHWISE_CONV2D": slice(0, 2)}


def absorb_padding(graph: Graph) -> Graph:
    """Let a convolution pad its own input, which takes no pass over memory."""
    return rewrite(graph, _absorb)


def _absorb(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind not in _KERNEL_AXES:
        return None
    padded, weights, _, zero_point, _ = operator.inputs
    source, order = graph.producers.get(padded), None
    if source and source.kind == "TRANSPOSE":
        order = source.attributes["perms"]
        source = graph.producers.get(source.inputs[0])
    if not source or source.kind != "PAD":
        return None
    value, amounts, fill = source.inputs
    if fill.data is None or zero_point.data is None or fill.integers != zero_point.integers:
        return None
    batch, *spatial, depth = np.reshape(amounts.integers, (4, 2))[list(order or range(4))]
    pad = np.reshape(operator.attributes["pad"], (2, 2)) + spatial
    kernel = np.array(weights.shape[_KERNEL_AXES[operator.kind]])
    if batch.any() or depth.any() or (pad.max(1) >= kernel).any():
        return None
    attributes = {**operator.attributes, "pad": tuple(pad.ravel().tolist())}
    value = builder.transpose(value, order) if order else value
    return builder.copy(replace(operator, attributes=attributes), value)
