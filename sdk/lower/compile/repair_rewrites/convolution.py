"""Convolutions that Vela cannot take as they are."""

import numpy as np

from armsdk.tosa import Builder, DType, Graph, Operator, Value, constant


def repeat_shared_accumulator(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """Give each RESCALE a producer to merge with.

    Ethos-U55 and U65 cannot store 48 bits, and Vela can go wrong in rescaling 32 that it stored.
    """
    if operator.kind != "RESCALE" or operator.inputs[0].dtype.bits < 32:
        return None
    accumulator = operator.inputs[0]
    producer = graph.producers.get(accumulator)
    if producer is None or graph.consumers[accumulator][0] is operator:
        return None
    if accumulator.dtype is not DType.INT48 and "CONV" not in producer.kind:
        return None
    return builder.copy(operator, builder.copy(producer, producer.inputs[0]))


def spread_transposed_input(graph: Graph, operator: Operator, builder: Builder) -> Value | None:
    """A transposed convolution is a plain one, flipped, over an input with zeros between pixels."""
    if operator.kind != "TRANSPOSE_CONV2D":
        return None
    value, weights, bias, zero, weight_zero = operator.inputs
    if weights.data is None:
        return None
    batch, height, width, depth = value.shape
    down, across = operator.attributes["stride"]
    value = _spread(builder, value, (1, batch * height * width, 1, depth), across, zero)
    value = _spread(builder, value, (1, batch * height, 1, width * across * depth), down, zero)
    value = builder.reshape(value, (batch, height * down, width * across, depth))

    # The zeros after the last pixel count as padding. Cut off those that are too many.
    pad = np.repeat(weights.shape[1:3], 2) - 1 + operator.attributes["out_pad"]
    pad -= (0, down - 1, 0, across - 1)
    if pad.min() < 0:
        size = np.add(value.shape, np.minimum((0, pad[1], pad[3], 0), 0))
        value = builder.slice(value, (0, 0, 0, 0), size.tolist())
    return builder.add(
        "CONV2D",
        [value, constant(weights.data[:, ::-1, ::-1], weights.dtype), bias, zero, weight_zero],
        operator.output.dtype,
        operator.output.shape,
        pad=tuple(pad.clip(0).tolist()),
        stride=(1, 1),
        dilation=(1, 1),
        acc_type=operator.attributes["acc_type"],
    )


def _spread(
    builder: Builder, value: Value, shape: tuple[int, ...], stride: int, zero: Value
) -> Value:
    """View a value in a shape whose third axis is 1, and fill that axis up to the stride."""
    value = builder.reshape(value, shape)
    if stride == 1:
        return value
    padding = constant([0, 0, 0, 0, 0, stride - 1, 0, 0], DType.SHAPE)
    return builder.add("PAD", [value, padding, zero], shape=(*shape[:2], stride, shape[3]))
