"""Quantizing and dequantizing, as the operators of a model that PyTorch has quantized."""

from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # It defines those operators.
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts
from armsdk.program.plan import Array

_OPERATORS = torch.ops.quantized_decomposed


def _grid(scale: Any, zero_point: Array) -> tuple[Any, ...]:
    if np.size(scale) != 1:
        raise ValueError("a computed tensor has more than one scale.")
    limits, dtype = (
        np.iinfo(zero_point.dtype),
        torch.from_numpy(np.empty(0, zero_point.dtype)).dtype,
    )
    return np.ravel(scale).item(), zero_point.item(), limits.min, limits.max, dtype


@converts("QuantizeLinear", "scale zero_point")
def quantize(x: Tensor, scale: Any, zero_point: Array, **_: int) -> Any:
    return _OPERATORS.quantize_per_tensor(x, *_grid(scale, zero_point))


@converts("DequantizeLinear", "scale zero_point")
def dequantize(x: Tensor, scale: Any, zero_point: Array, **_: int) -> Any:
    return _OPERATORS.dequantize_per_tensor(x, *_grid(scale, zero_point))


@converts("armsdk.DequantizeChannels")
def dequantize_channels(x: Tensor, scales: Tensor, zero_points: Tensor, axis: int) -> Any:
    limits = torch.iinfo(x.dtype)
    return _OPERATORS.dequantize_per_channel(
        x, scales, zero_points, axis, limits.min, limits.max, x.dtype
    )
