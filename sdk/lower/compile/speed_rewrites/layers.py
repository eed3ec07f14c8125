"""A convolution with the rescale that narrows its sums: one operation on the NPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from armsdk.program.plan import Array
from armsdk.tosa import Builder, DType, Graph, Operator, Value, constant

_THIN_DEPTHWISE = 8  # Up to so many channels, a depthwise layer is seen as a full one.


@dataclass(frozen=True)
class ConvLayer:
    convolution: Operator
    rescale: Operator

    @classmethod
    def ending_at(cls, graph: Graph, rescale: Operator) -> Self | None:
        """The layer that an operator ends, if its parameters are constant and it is not dilated."""
        if rescale.kind != "RESCALE" or not graph.only_consumer(rescale.inputs[0]):
            return None
        convolution = graph.producers.get(rescale.inputs[0])
        if not convolution or convolution.kind not in ("CONV2D", "DEPTHWISE_CONV2D"):
            return None
        if convolution.kind != "CONV2D" and convolution.inputs[0].shape[3] > _THIN_DEPTHWISE:
            return None
        parameters = (*convolution.inputs[1:], *rescale.inputs[1:])
        is_plain = set(convolution.attributes["dilation"]) == {1}
        is_constant = all(value.data is not None for value in parameters)
        return cls(convolution, rescale) if is_plain and is_constant else None

    @property
    def input(self) -> Value:
        return self.convolution.inputs[0]

    @property
    def output(self) -> Value:
        return self.rescale.output

    @cached_property
    def weights(self) -> Array:
        """[output channel, y, x, input channel]. Those of a depthwise layer are diagonal."""
        stored = np.asarray(self.convolution.inputs[1].data)
        if self.convolution.kind == "CONV2D":
            return stored
        rows, columns, depth, multiplier = stored.shape
        weights = self.blank_weights(depth, multiplier, rows, columns, depth)
        for channel in range(depth):
            weights[channel, ..., channel] = stored[:, :, channel].transpose(2, 0, 1)
        return weights.reshape(-1, rows, columns, depth)

    @property
    def stride(self) -> tuple[int, int]:
        rows, columns = self.convolution.attributes["stride"]
        return rows, columns

    @property
    def pad(self) -> tuple[int, int, int, int]:
        top, bottom, left, right = self.convolution.attributes["pad"]
        return top, bottom, left, right

    @property
    def is_pointwise(self) -> bool:
        return self.weights.shape[1:3] == self.stride == (1, 1) and not any(self.pad)

    def blank_weights(self, *shape: int) -> Array:
        """Weights that add nothing to a sum."""
        zero_point = self.convolution.inputs[4]
        return np.full(shape, zero_point.integers[0], zero_point.dtype.numpy)

    def accumulate(
        self,
        builder: Builder,
        value: Value,
        weights: Array,
        channels: Sequence[int],
        **window: tuple[int, ...],
    ) -> Value:
        """Add a CONV2D whose outputs have the biases of these channels."""
        _, own_weights, bias, *zero_points = self.convolution.inputs
        operands = [value, constant(weights, own_weights.dtype), _taken(bias, channels)]
        attributes = {**self.convolution.attributes, **window}
        shape = _output_shape(value, weights, attributes["stride"], attributes["pad"])
        sums = self.convolution.output.dtype
        return builder.add("CONV2D", [*operands, *zero_points], sums, shape, **attributes)

    def build(
        self,
        builder: Builder,
        value: Value,
        weights: Array,
        channels: Sequence[int] | None = None,
        **window: tuple[int, ...],
    ) -> Value:
        """Add the layer with other weights, whose outputs stand for these of its channels."""
        channels = range(self.output.shape[3]) if channels is None else channels
        sums = self.accumulate(builder, value, weights, channels, **window)
        _, multiplier, shift, *zero_points = self.rescale.inputs
        scales = [_taken(multiplier, channels), _taken(shift, channels)]
        attributes = {**self.rescale.attributes, "per_channel": scales[0].count > 1}
        return builder.add(
            "RESCALE", [sums, *scales, *zero_points], self.output.dtype, **attributes
        )


def is_worth_trying(before: float, after: float) -> bool:
    """Cycles from before compiling are rough, so they must promise a clear gain."""
    return after < 0.85 * before and before - after > 500


def select(
    builder: Builder,
    value: Value,
    choices: Array,
    stride: tuple[int, int] = (1, 1),
    pad: tuple[int, int, int, int] = (0, 0, 0, 0),
    fill: int = 0,
) -> Value:
    """Move elements with the MAC array: each output channel has a single weight, which is 1."""
    wide = DType.INT32 if value.dtype is DType.INT8 else DType.INT48
    operands = [
        value,
        constant(choices, DType.INT8),
        constant(np.zeros(len(choices)), wide),
        constant([fill], value.dtype),
        constant([0], DType.INT8),
    ]
    shape = _output_shape(value, choices, stride, pad)
    window = {"stride": stride, "pad": pad, "dilation": (1, 1)}
    sums = builder.add("CONV2D", operands, wide, shape, acc_type=wide, **window)
    if wide is DType.INT48:
        return builder.rescale(sums, value.dtype, 1 << 14, 14, scale32=False)
    return builder.rescale(sums, value.dtype, output_zero_point=fill)


def window_sums(builder: Builder, value: Value, kernel: Sequence[int], zero_point: Value) -> Value:
    """The int32 sum of each channel under a window, by a depthwise kernel of ones."""
    batch, height, width, depth = value.shape
    wide = DType.INT32 if value.dtype is DType.INT8 else DType.INT48
    ones = constant(np.ones((*kernel, depth, 1)), DType.INT8)
    operands = [value, ones, constant(np.zeros(depth), wide), zero_point, constant([0], DType.INT8)]
    shape = batch, height - kernel[0] + 1, width - kernel[1] + 1, depth
    window = {"pad": (0, 0, 0, 0), "stride": (1, 1), "dilation": (1, 1)}
    sums = builder.add("DEPTHWISE_CONV2D", operands, wide, shape, acc_type=wide, **window)
    if wide is DType.INT32:
        return sums
    return builder.rescale(sums, DType.INT32, 1 << 14, 14, scale32=False)


def _taken(parameter: Value, channels: Sequence[int]) -> Value:
    if parameter.count == 1:
        return parameter
    return constant(np.take(np.asarray(parameter.data), channels), parameter.dtype)


def _output_shape(
    value: Value, weights: Array, stride: Sequence[int], pad: Sequence[int]
) -> tuple[int, ...]:
    batch, *size, _ = value.shape
    padded = size[0] + pad[0] + pad[1], size[1] + pad[2] + pad[3]
    rows, columns = ((padded[i] - weights.shape[1 + i]) // stride[i] + 1 for i in range(2))
    return batch, rows, columns, len(weights)
