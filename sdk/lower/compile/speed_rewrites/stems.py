"""The first layer of a network, whose one to four channels leave most of the NPU idle."""

import math
from functools import partial

import numpy as np

from armsdk.lower.compile.speed_rewrites.layers import ConvLayer, is_worth_trying, select
from armsdk.npu.timing.layers import convolution_cycles
from armsdk.spec.npu import Npu
from armsdk.tosa import Builder, DType, Graph, Operator, Value, rewrite

_MOST_CHANNELS = 4
_RUNS = (16, 8)  # Pixels of a plane that are read as the channels of one position.
_FEWEST_PIXELS = 512
_LONGEST_AXIS = 1 << 16


def interleave_planes(graph: Graph) -> Graph:
    """Turn a few planes from NCHW to NHWC with a convolution.

    A transpose writes one such pixel at a time, and on Ethos-U55 takes an operation for each row.
    The convolution reads a run of pixels from each plane, and writes them in whole bursts.
    """
    return rewrite(graph, _interleave)


def _interleave(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    if operator.kind != "TRANSPOSE" or operator.output.dtype not in (DType.INT8, DType.INT16):
        return None
    source, planes = operator.inputs[0], operator.output.shape[-1]
    order = [axis for axis in operator.attributes["perms"] if source.shape[axis] > 1]
    pixels = source.count // planes
    run = next((run for run in _RUNS if pixels % run == 0), None)
    if not 1 < planes <= _MOST_CHANNELS or order != [*sorted(order)[1:], min(order)]:
        return None
    if run is None or not _FEWEST_PIXELS <= pixels <= run * _LONGEST_AXIS:
        return None
    choices = np.eye(run * planes).reshape(-1, run, planes, 1).transpose(0, 2, 3, 1)
    stacked = builder.reshape(source, (1, planes, pixels // run, run))
    return builder.reshape(select(builder, stacked, choices), operator.output.shape)


def gather_windows(npu: Npu, graph: Graph) -> Graph:
    """Copy rows of a large window into channels first.

    Each tap costs as much as one of eight channels. The copy pays that for a few outputs, and the
    layer itself, with its many, then has few taps.
    """
    return rewrite(graph, partial(_gather, npu))


def _gather(npu: Npu, graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    layer = ConvLayer.ending_at(graph, operator)
    if not layer or layer.input.shape[3] > _MOST_CHANNELS:
        return None
    channels, height, width, depth = layer.weights.shape
    batch, output_rows, columns, _ = layer.output.shape

    def cycles(rows: int) -> float:
        step = 1 if rows == 1 else layer.stride[0]
        gathered = batch, output_rows * layer.stride[0] // step, columns, rows * width * depth
        return convolution_cycles(npu, gathered, (rows, width), depth) + convolution_cycles(
            npu, layer.output.shape, (math.ceil(height / rows), 1), gathered[3]
        )

    rows = min((1, min(layer.stride[0], height), height), key=cycles)
    plain = convolution_cycles(npu, layer.output.shape, (height, width), depth)
    if not is_worth_trying(plain, cycles(rows)):
        return None

    taps = math.ceil(height / rows)
    weights = layer.blank_weights(channels, taps * rows, width, depth)
    weights[:, :height] = layer.weights
    step = 1 if rows == 1 else layer.stride[0]
    top, bottom, left, right = layer.pad
    bottom += taps * rows - height
    # Rows that hold nothing but padding are not gathered.
    above, below = (0, 0) if taps == 1 else (top // step, bottom // step)
    gathered = select(
        builder,
        layer.input,
        np.eye(rows * width * depth).reshape(-1, rows, width, depth),
        stride=(step, layer.stride[1]),
        pad=(top - above * step, bottom - below * step, left, right),
        fill=layer.convolution.inputs[3].integers[0],
    )
    return layer.build(
        builder,
        gathered,
        weights.reshape(channels, taps, 1, -1),
        stride=(layer.stride[0] // step, 1),
        pad=(above, below, 0, 0),
    )
