"""Folds neighbouring pixels into channels, where a layer has too few to fill the MAC array.

In NHWC, [height, width, depth] and [height, width / n, n * depth] are the same bytes, so the fold
moves no data. The weights are spread out to match, with zeros in between.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from armsdk.lower.compile.speed_rewrites.layers import ConvLayer, is_worth_trying
from armsdk.npu.timing.layers import convolution_cycles
from armsdk.spec.npu import Npu
from armsdk.tosa import Builder, Graph, Operator, Value, rewrite

_FACTORS = (1, 2, 4, 8)
_LARGEST_STRIDE = 2


@dataclass(frozen=True)
class _Fold:
    inputs: int  # How many pixels of the input become one.
    outputs: int
    height: int  # Of the input, which a pointwise layer may arrange in any way.


def fold_width(npu: Npu, graph: Graph) -> Graph:
    return rewrite(graph, partial(_fold, npu))


def _fold(npu: Npu, graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    layer = ConvLayer.ending_at(graph, operator)
    if not layer or layer.input.shape[0] > 1:
        return None
    plain = _Fold(1, 1, layer.input.shape[1])
    cycles = partial(_cycles, npu, layer)
    best = min((plain, *_folds(layer)), key=cycles)
    return _build(layer, best, builder) if is_worth_trying(cycles(plain), cycles(best)) else None


def _folds(layer: ConvLayer) -> Iterator[_Fold]:
    _, height, width, _ = layer.input.shape
    for inputs in _FACTORS:
        for outputs in _FACTORS:
            stride, rest = divmod(outputs * layer.stride[1], inputs)
            divides = width % inputs == layer.output.shape[2] % outputs == rest == 0
            if divides and stride <= _LARGEST_STRIDE:
                yield _Fold(inputs, outputs, height)
        if layer.is_pointwise and height * width % inputs == 0:
            yield _Fold(inputs, inputs, 1)  # In one row, only the last block is partly empty.


def _columns(layer: ConvLayer, fold: _Fold) -> range:
    """The folded columns that the first folded output reads. Negative ones are padding."""
    left = layer.pad[2]
    last = layer.stride[1] * (fold.outputs - 1) + layer.weights.shape[2] - 1 - left
    return range(-left // fold.inputs, last // fold.inputs + 1)


def _output_shape(layer: ConvLayer, fold: _Fold) -> tuple[int, ...]:
    height = fold.height if layer.is_pointwise else layer.output.shape[1]
    depth = layer.output.shape[3] * fold.outputs
    return 1, height, layer.output.count // (height * depth), depth


def _cycles(npu: Npu, layer: ConvLayer, fold: _Fold) -> float:
    kernel = layer.weights.shape[1], len(_columns(layer, fold))
    depth = layer.input.shape[3] * fold.inputs
    return convolution_cycles(npu, _output_shape(layer, fold), kernel, depth)


def _build(layer: ConvLayer, fold: _Fold, builder: Builder) -> Value:
    channels, rows, taps, depth = layer.weights.shape
    columns = _columns(layer, fold)
    weights = layer.blank_weights(fold.outputs, channels, rows, len(columns) * fold.inputs, depth)
    for pixel in range(fold.outputs):
        start = pixel * layer.stride[1] - layer.pad[2] - columns.start * fold.inputs
        weights[pixel, :, :, start : start + taps] = layer.weights

    depth *= fold.inputs
    width = layer.input.count // (fold.height * depth)
    stride = fold.outputs * layer.stride[1] // fold.inputs
    right = (_output_shape(layer, fold)[2] - 1) * stride + columns.stop - width
    result = layer.build(
        builder,
        builder.reshape(layer.input, (1, fold.height, width, depth)),
        weights.reshape(-1, rows, len(columns), depth),
        np.tile(range(channels), fold.outputs).tolist(),
        stride=(layer.stride[0], stride),
        pad=(*layer.pad[:2], -columns.start, right),
    )
    return builder.reshape(result, layer.output.shape)
