"""The numbers that tuning chooses. They go by the names of nodes, which a copy of a graph keeps."""

from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor
from torch.fx import Node

LARGEST_WEIGHT_CODE = 127
_BIAS_LIMIT = 2**30  # The other half of an int32 accumulator is left to the products.
_LEAST_SCALE = {8: 2.0**-16, 16: 2.0**-30}
_TABLE_SEGMENT = 128


@dataclass(frozen=True)
class Grid:
    """The arguments of a quantize node."""

    scale: float
    zero_point: int
    least: int
    most: int
    dtype: torch.dtype

    @classmethod
    def of(cls, node: Node) -> Self:
        given: Any = node.args[1:6]
        return cls(*given)

    @classmethod
    def covering(cls, low: float, high: float, bits: int) -> Self:
        """16 bits have no zero point. The scale is one that float32 holds, as the device's is."""
        span = (high - low) / 255 if bits == 8 else max(-low, high) / 32767
        scale = float(torch.tensor(max(span, _LEAST_SCALE[bits]), dtype=torch.float32))
        if bits == 8:
            return cls(scale, min(127, -128 - round(low / scale)), -128, 127, torch.int8)
        return cls(scale, 0, -32767, 32767, torch.int16)

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def low(self) -> float:
        return (self.least - self.zero_point) * self.scale

    @property
    def high(self) -> float:
        return (self.most - self.zero_point) * self.scale

    @property
    def knot_distance(self) -> float:
        """A 16-bit table interpolates between points that are this far apart."""
        return self.scale * _TABLE_SEGMENT

    def round(self, x: Tensor) -> Tensor:
        ends = self.least - self.zero_point, self.most - self.zero_point
        return (x * (1 / self.scale)).round_().clamp_(*ends).mul_(self.scale)


@dataclass(frozen=True)
class RealWeights:
    """Those of one layer, as real numbers."""

    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class RoundedWeights(RealWeights):
    steps: Tensor  # One for each output channel, in a shape that broadcasts against the weight.

    @classmethod
    def nearest(cls, weights: RealWeights, steps: Tensor, input_scale: float) -> Self:
        """The steps are raised where the bias would not fit in 32 bits."""
        steps = steps.maximum(least_steps(weights.bias, input_scale).view(steps.shape))
        codes = (weights.weight / steps).round().clamp(-LARGEST_WEIGHT_CODE, LARGEST_WEIGHT_CODE)
        bias_steps = steps.flatten() * input_scale
        return cls(codes * steps, (weights.bias / bias_steps).round() * bias_steps, steps)


def least_steps(bias: Tensor, input_scale: float) -> Tensor:
    """A bias has the product of the input's and the weights' scales."""
    return bias.abs() / (input_scale * _BIAS_LIMIT)


@dataclass(frozen=True)
class Plan:
    grids: dict[str, Grid]  # For each quantize node.
    exact: dict[str, RealWeights]  # With these the float graph is the user's model on any input.
    floats: dict[str, RealWeights]  # The same, but for clamps that calibration data never reaches.
    gains: dict[str, Tensor]  # By how much `floats` scale each channel at a quantize node.
    rounded: dict[str, RoundedWeights]
    coarse: dict[str, Tensor] = field(default_factory=dict)  # The least steps, to save flash.
    sparse: frozenset[str] = frozenset()  # Layers that keep two of each four inputs' weights.
