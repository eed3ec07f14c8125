"""Between codes and real values, with LiteRT's rounding."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from armsdk.program import plan
from armsdk.program.conversions import DEQUANTIZE, QUANTIZE
from armsdk.program.plan import Argument, Quantization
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
    zero_point = tensor.zero_points[0]
    if tensor.data is not None:
        return steps.constant(tensor.data.astype(np.int64) - zero_point, dtype)
    return steps.call("sub.Scalar_out", steps.cast(steps[tensor], dtype), zero_point, 1)


def requantized(
    steps: Steps, operator: Operator, sums: plan.Tensor, scales: ArrayLike, *, round_twice: bool
) -> plan.Tensor:
    """An operator's codes from 32-bit sums, in whose last axis `scales` may vary.

    Both ways take ties away from zero. Rounding twice first rounds the product at bit 31.
    """
    grid = _grid(operator.output)
    fractions, exponents = np.frexp(np.asarray(scales, np.float64) / grid.scale)
    shifts = np.clip(_MULTIPLIER_BITS - exponents.astype(np.int64), 1, _MAX_SHIFT)
    multipliers = np.floor(np.ldexp(fractions, exponents + shifts) + 0.5)
    nudges = np.where(round_twice & (shifts > _MULTIPLIER_BITS), 1 << 30, 0)
    upward = (1 << shifts - 1) + nudges
    downward = upward - (2 * nudges if round_twice else 1)

    def wide(values: ArrayLike) -> plan.Tensor:
        return steps.constant(values, np.int64)

    value = steps.call("mul.out", steps.cast(sums, np.int64), wide(multipliers))
    is_negative = steps.call("lt.Scalar_out", value, 0, dtype=np.bool_)
    half = steps.call("where.self_out", is_negative, wide(downward), wide(upward), dtype=np.int64)
    value = steps.call("add.out", value, half, 1)
    value = steps.call("bitwise_right_shift.Tensor_out", value, wide(shifts))
    value = steps.call("add.Scalar_out", value, grid.zero_point, 1)
    low, high = codes_between(operator.output, fused_range(operator))
    return steps.cast(steps.call("clamp.out", value, low, high), operator.output.dtype)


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
