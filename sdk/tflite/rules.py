"""Tables of rules by the kind of operator, and the settings that both kinds of rule read."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor

Rule = TypeVar("Rule")
Function = TypeVar("Function")

# A rule raises ValueError for a form that it lacks. A damaged operator can raise the others.
UNSUPPORTED_FORM = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

# By ActivationFunctionType: none, RELU, RELU_N1_TO_1 and RELU6.
_FUSED_RANGES = {0: (-math.inf, math.inf), 1: (0.0, math.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
_TANH = 4
_PADDING_SAME = 0
_LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)


class RuleTable(dict[str, Rule]):
    """Each takes what it builds on, the operator, and each of the operator's inputs."""

    def of(self, *kinds: str) -> Callable[[Function], Function]:
        def register(rule: Any) -> Any:
            self.update(dict.fromkeys(kinds, rule))
            return rule

        return register


class LstmParts(NamedTuple):
    """The inputs of an LSTM. Its gates are in the order input, forget, output, cell."""

    x: Tensor
    input_weights: list[Tensor]
    recurrent_weights: list[Tensor]
    biases: list[Tensor]

    @classmethod
    def of(cls, lstm: Operator) -> Self:
        given = dict(enumerate(lstm.inputs))
        if any(given.get(place) for place in _LSTM_EXTRAS) or not given[1]:
            raise ValueError("it has peepholes, a projection, layer norms or coupled gates")
        if lstm.option("fusedActivationFunction") != _TANH or lstm.option(
            "diagonalRecurrentTensors"
        ):
            raise ValueError("its activation is not tanh, or its recurrent weights are diagonal")
        groups = ([given[start + gate] for gate in (0, 1, 3, 2)] for start in (1, 5, 12))
        return cls(lstm.operands[0], *(list(filter(None, group)) for group in groups))


def fixed_array(tensor: Tensor) -> Array:
    if tensor.data is None:
        raise ValueError(f"its input {tensor.name[:100]!r} is not a constant")
    return tensor.data


def fixed(tensor: Tensor) -> Any:
    """An input that only sets the operator up, as a number or as nested lists."""
    return fixed_array(tensor).tolist()


def fixed_axes(tensor: Tensor, rank: int) -> tuple[int, ...]:
    return tuple(sorted({axis % rank for axis in np.ravel(fixed(tensor)).tolist()}))


def fixed_axis(tensor: Tensor, rank: int) -> int:
    return fixed_axes(tensor, rank)[0]


def fused_range(operator: Operator) -> tuple[float, float]:
    if (function := operator.option("fusedActivationFunction")) not in _FUSED_RANGES:
        raise ValueError("its fused activation is not a ReLU")
    return _FUSED_RANGES[function]


def codes_between(tensor: Tensor, ends: tuple[float, float]) -> tuple[int, int]:
    """The lowest and the highest code of a tensor that an activation lets through."""
    steps = np.array(ends, np.float32) / np.float32(tensor.scale)
    codes = np.trunc(steps + np.copysign(0.5, steps)).astype(np.float64) + tensor.zero_point
    low, high = codes.clip(np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)
    return int(low), int(high)


def strides(operator: Operator) -> tuple[int, int]:
    return operator.option("strideH"), operator.option("strideW")


def dilation(operator: Operator) -> tuple[int, int]:
    return operator.option("dilationHFactor", 1), operator.option("dilationWFactor", 1)


def pool_size(operator: Operator) -> tuple[int, int]:
    return operator.option("filterHeight"), operator.option("filterWidth")


def overhang(
    operator: Operator, image: Sequence[int], result: Sequence[int], taps: Sequence[int]
) -> list[tuple[int, int]]:
    """For each axis of an image, how far the windows reach beyond its two ends.

    The second is negative where the last rows or columns are not read.
    """
    pairs = [(0, 0)] * 4
    for axis, stride, count, gap in zip(
        (1, 2), strides(operator), taps, dilation(operator), strict=True
    ):
        total = (result[axis] - 1) * stride + (count - 1) * gap + 1 - image[axis]
        before = max(total, 0) // 2 if operator.option("padding") == _PADDING_SAME else 0
        pairs[axis] = before, total - before
    return pairs
