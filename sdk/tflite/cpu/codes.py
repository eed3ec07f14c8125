"""Between codes and real values, with LiteRT's rounding."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from armsdk.program import plan
from armsdk.program.conversions import DEQUANTIZE, QUANTIZE
from armsdk.program.plan import Argument, Array, Quantization
from armsdk.program.tensor_types import SCALAR_TYPE_CODES
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.rules import RuleTable, codes_between, fused_range
from armsdk.tflite.steps import Steps

KERNELS: RuleTable[Callable[..., plan.Tensor | list[plan.Tensor]]] = RuleTable()

_MULTIPLIER_BITS = 31
_MAX_SHIFT = 62


def real_values(steps: Steps, tensor: Tensor) -> plan.Tensor:
    """Floats for a quantized tensor, and any other as it is."""
    if not tensor.scales:
        return steps[tensor]
    if tensor.data is not None:
        along = [-1 if axis == tensor.axis else 1 for axis in range(len(tensor.shape))]
        zero_points, scales = (np.reshape(x, along) for x in (tensor.zero_points, tensor.scales))
        return steps.constant((tensor.data - zero_points) * scales, np.float32)
    arguments = steps[tensor], *_grid_arguments(tensor), None
    return steps.call(f"{DEQUANTIZE}.out", *arguments, dtype=np.float32)


def stored_as(steps: Steps, value: plan.Tensor, tensor: Tensor) -> plan.Tensor:
    """Real values in the type and on the grid of a tensor."""
    if not tensor.scales:
        return steps.cast(value, tensor.dtype)
    return steps.call(f"{QUANTIZE}.out", value, *_grid_arguments(tensor), dtype=tensor.dtype)


def finished(steps: Steps, operator: Operator, value: plan.Tensor) -> plan.Tensor:
    """An operator's result from its real values, with its fused activation."""
    low, high = fused_range(operator)
    if math.isfinite(low):
        kind = float if value.dtype.kind == "f" else int
        value = steps.call("clamp.out", value, kind(low), kind(high) if high < math.inf else None)
    return stored_as(steps, value, operator.output)


def centred(steps: Steps, tensor: Tensor, dtype: type[np.generic]) -> plan.Tensor:
    """Codes less their zero point. Weights with several scales have none."""
    zero_point = next(iter(tensor.zero_points), 0)
    if tensor.data is not None:
        return steps.constant(tensor.data.astype(np.int64) - zero_point, dtype)
    return steps.call("sub.Scalar_out", steps.cast(steps[tensor], dtype), zero_point, 1)


class CodeScale(NamedTuple):
    """multipliers / 2**shifts, which may vary along the last axis.

    Both ways of rounding take ties away from zero. Rounding twice first rounds at bit 31.
    """

    multipliers: Array
    shifts: Array
    round_twice: bool

    @classmethod
    def of(cls, factors: ArrayLike, *, round_twice: bool) -> Self:
        fractions, exponents = np.frexp(np.atleast_1d(factors).astype(np.float64))
        shifts = np.clip(_MULTIPLIER_BITS - exponents.astype(np.int64), 1, _MAX_SHIFT)
        multipliers = np.floor(np.ldexp(fractions, exponents + shifts) + 0.5).astype(np.int64)
        carries = multipliers >> _MULTIPLIER_BITS
        if (shifts <= carries).any():
            raise ValueError("its scales are too far apart")
        return cls(multipliers >> carries, shifts - carries, round_twice)

    def arguments(self, steps: Steps, count: int = 1) -> tuple[plan.Tensor, ...]:
        """As the firmware's own kernels take it, for `count` channels."""
        return tuple(steps.constant(np.broadcast_to(x, count), np.int32) for x in self[:2])


def rescaled(steps: Steps, value: plan.Tensor, scale: CodeScale) -> plan.Tensor:
    """In 64 bits."""
    multipliers, shifts, round_twice = scale
    nudges = np.where(round_twice & (shifts > _MULTIPLIER_BITS), 1 << 30, 0)
    upward = (1 << shifts - 1) + nudges
    downward = upward - (2 * nudges if round_twice else 1)

    def wide(values: Array) -> plan.Tensor:
        return steps.constant(values.squeeze(), np.int64)

    value = steps.call("mul.out", steps.cast(value, np.int64), wide(multipliers))
    is_negative = steps.call("lt.Scalar_out", value, 0, dtype=np.bool_)
    half = steps.call("where.self_out", is_negative, wide(downward), wide(upward), dtype=np.int64)
    value = steps.call("add.out", value, half, 1)
    return steps.call("bitwise_right_shift.Tensor_out", value, wide(shifts))


def requantized(
    steps: Steps, operator: Operator, sums: plan.Tensor, scale: CodeScale
) -> plan.Tensor:
    """An operator's codes, with its fused activation."""
    zero_point, low, high = result_codes(operator)
    value = steps.call("add.Scalar_out", rescaled(steps, sums, scale), zero_point, 1)
    return steps.cast(steps.call("clamp.out", value, low, high), operator.output.dtype)


def result_codes(operator: Operator) -> tuple[int, int, int]:
    """The zero point of its result, and the lowest and the highest code."""
    return operator.output.zero_point, *codes_between(operator.output, fused_range(operator))


def are_int8(*tensors: Tensor) -> bool:
    """Whether the firmware's own kernels take them."""
    return all(tensor.scales and tensor.dtype == np.int8 and tensor.size for tensor in tensors)


def has_byte_codes(*tensors: Tensor) -> bool:
    """Whether `requantized` applies to their products."""
    return all(tensor.scales and tensor.dtype.itemsize == 1 for tensor in tensors)


def _grid(tensor: Tensor) -> Quantization:
    if tensor.grid is None:
        raise ValueError(f"tensor {tensor.name[:100]!r} does not have one scale")
    return tensor.grid


def _grid_arguments(tensor: Tensor) -> tuple[Argument, ...]:
    grid = _grid(tensor)
    return grid.scale, grid.zero_point, grid.minimum, grid.maximum, SCALAR_TYPE_CODES[tensor.dtype]
