"""Arithmetic, activations, reductions and moves."""

import math
import operator as python
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from armsdk.model.resizing import resized_linearly, resized_nearest, source_places
from armsdk.model.tflite.values import RULES, Held, Values
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.movement import MOVEMENTS, nearest_positions
from armsdk.tflite.rules import fixed, fixed_array, fixed_axes, fixed_axis, fused_range

_SAME_NAMES = (
    "abs atan2 ceil cos exp floor log logical_and logical_not logical_or maximum minimum neg relu "
    "round rsqrt sign sin sqrt tanh"
)
_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    **{name.upper(): getattr(torch, name) for name in _SAME_NAMES.split()},
    "ADD_N": lambda *terms: reduce(torch.add, terms),
    "ELU": F.elu,
    "HARD_SWISH": F.hardswish,
    "LOGISTIC": torch.sigmoid,
    "RELU6": F.relu6,
    "RELU_0_TO_1": lambda x: F.hardtanh(x, 0, 1),
    "RELU_N1_TO_1": F.hardtanh,
    "SELECT_V2": torch.where,
    "SQUARE": lambda x: x * x,
    "SWISH": F.silu,
}
# These take a single constant as a number.
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "ADD": python.add,
    "SUB": python.sub,
    "MUL": python.mul,
    "DIV": python.truediv,
    "POW": python.pow,
    "FLOOR_DIV": python.floordiv,
    "FLOOR_MOD": python.mod,
    "SQUARED_DIFFERENCE": lambda x, y: (difference := x - y) * difference,
    "EQUAL": python.eq,
    "NOT_EQUAL": python.ne,
    "LESS": python.lt,
    "LESS_EQUAL": python.le,
    "GREATER": python.gt,
    "GREATER_EQUAL": python.ge,
}
_REDUCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "MEAN": torch.mean,
    "SUM": torch.sum,
    "REDUCE_MAX": torch.amax,
    "REDUCE_MIN": torch.amin,
    "REDUCE_ANY": torch.any,
    "REDUCE_ALL": torch.all,
}
_L2_EPSILON = 1e-6


def activated(operator: Operator, x: torch.Tensor) -> torch.Tensor:
    low, high = fused_range(operator)
    if math.isinf(high):
        return x if math.isinf(low) else F.relu(x)
    return F.hardtanh(x, low, high)


def _typed(x: torch.Tensor, like: Tensor) -> torch.Tensor:
    dtype = torch.from_numpy(np.empty(0, like.dtype)).dtype
    return x if x.dtype == dtype else x.to(dtype)


@RULES.of(*MOVEMENTS)
def move(values: Values, operator: Operator, *inputs: Tensor) -> Any:
    return MOVEMENTS[operator.kind](values, operator, *inputs)


@RULES.of(*_FUNCTIONS)
def function(values: Values, operator: Operator, *inputs: Tensor) -> Held:
    operands, channels_first = values.alike(inputs)
    return Held(_FUNCTIONS[operator.kind](*operands), channels_first)


@RULES.of(*_BINARY)
def binary(values: Values, operator: Operator, *inputs: Tensor) -> Held:
    is_number = [x.data is not None and x.data.size == 1 for x in inputs]
    tensors, channels_first = values.alike(
        [x for x, number in zip(inputs, is_number, strict=True) if not number]
    )
    operands = [
        fixed_array(x).item() if number else tensors.pop(0)
        for x, number in zip(inputs, is_number, strict=True)
    ]
    result = _typed(_BINARY[operator.kind](*operands), operator.output)
    return Held(activated(operator, result), channels_first)


@RULES.of("SELECT")
def select(values: Values, _: Operator, condition: Tensor, x: Tensor, y: Tensor) -> torch.Tensor:
    """Its condition may cover the first axis alone."""
    mask = values.view(values[condition], (*condition.shape, 1, 1, 1, 1, 1)[: len(x.shape)])
    return torch.where(mask.in_order(False), values.plain(x), values.plain(y))


@RULES.of("CAST", "DEQUANTIZE")
def cast(values: Values, operator: Operator, x: Tensor) -> Held:
    held = values[x]
    value = _typed(held.value, operator.output)
    return held.like(
        (value - x.zero_point) * x.scale if operator.kind != "CAST" and x.scales else value
    )


@RULES.of("GELU")
def gelu(values: Values, operator: Operator, x: Tensor) -> Held:
    form = "tanh" if operator.option("approximate") else "none"
    return values[x].like(F.gelu(values[x].value, approximate=form))


@RULES.of("LEAKY_RELU")
def leaky(values: Values, operator: Operator, x: Tensor) -> Held:
    return values[x].like(F.leaky_relu(values[x].value, operator.option("alpha")))


@RULES.of("PRELU")
def sloped(values: Values, _: Operator, x: Tensor, slopes: Tensor) -> Held:
    if (
        slopes.data is not None
        and len(x.shape) == 4
        and slopes.data.size in (1, *slopes.shape[-1:])
    ):
        return Held(F.prelu(values.image(x), values.constant(slopes.data.ravel())), True)
    (value, slope), channels_first = values.alike([x, slopes])
    return Held(F.relu(value) - slope * F.relu(-value), channels_first)


@RULES.of("SOFTMAX", "LOG_SOFTMAX")
def softmax(values: Values, operator: Operator, x: Tensor) -> torch.Tensor:
    beta, value = operator.option("beta", 1.0), values.plain(x)
    normalize = torch.softmax if operator.kind == "SOFTMAX" else torch.log_softmax
    return normalize(value if beta == 1 else value * beta, -1)


@RULES.of("L2_NORMALIZATION")
def unit_length(values: Values, _: Operator, x: Tensor) -> torch.Tensor:
    return F.normalize(values.plain(x), dim=-1, eps=_L2_EPSILON)


@RULES.of(*_REDUCTIONS)
def reduced(values: Values, operator: Operator, x: Tensor, along: Tensor) -> Held:
    held, axes = values[x], fixed_axes(along, len(x.shape))
    if operator.kind == "MEAN" and len(x.shape) == 4 and axes == (1, 2):
        return Held(F.adaptive_avg_pool2d(values.image(x), 1), True)
    if not axes:
        return held
    result = _REDUCTIONS[operator.kind](held.value, list(map(held.axis, axes)), True)
    return held.like(_typed(result, operator.output))


@RULES.of("ARG_MAX", "ARG_MIN")
def position(values: Values, operator: Operator, x: Tensor, along: Tensor) -> torch.Tensor:
    held, axis = values[x], fixed_axis(along, len(x.shape))
    held = held if axis == 3 else Held(values.plain(x))
    find = torch.argmax if operator.kind == "ARG_MAX" else torch.argmin
    return _typed(find(held.value, held.axis(axis)), operator.output)


@RULES.of("TOPK_V2")
def largest(values: Values, operator: Operator, x: Tensor, count: Tensor) -> list[torch.Tensor]:
    found, places = values.plain(x).topk(int(np.ravel(fixed(count))[0]))
    return [found, _typed(places, operator.outputs[1])]


@RULES.of("GATHER", "EMBEDDING_LOOKUP")
def gather(values: Values, operator: Operator, *inputs: Tensor) -> Held | torch.Tensor:
    x, positions = inputs if operator.kind == "GATHER" else inputs[::-1]
    if operator.option("batchDims"):
        raise ValueError("it has batch dimensions")
    axis = operator.option("axis") % len(x.shape)
    if positions.data is not None:
        return values.take(values[x], axis, positions.data.ravel().tolist())
    if x.data is not None and len(x.shape) == 2 and not axis:
        return F.embedding(values.plain(positions), values.plain(x))
    return values.plain(x).index_select(axis, values.plain(positions).flatten())


@RULES.of("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(values: Values, operator: Operator, x: Tensor, _size: Tensor) -> Held:
    image = values.image(x)
    kept = [np.arange(size) for size in image.shape[:2]]
    if operator.kind == "RESIZE_NEAREST_NEIGHBOR":
        places = [*kept, *map(np.array, nearest_positions(operator))]
        return Held(resized_nearest(image, places, "floor"), True)
    transform = "half_pixel" if operator.option("halfPixelCenters") else "asymmetric"
    transform = "align_corners" if operator.option("alignCorners") else transform
    sizes = zip(x.shape[1:3], operator.output.shape[1:3], strict=True)
    places = [*kept, *(source_places(transform, old, new, new / old) for old, new in sizes)]
    return Held(resized_linearly(image, places), True)
