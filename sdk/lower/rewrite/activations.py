"""Functions and products that the Arm quantizer does not know, in terms of those that it does."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

# From here on softplus is x to within float32, so PyTorch's switch to x changes nothing.
_SOFTPLUS_THRESHOLD = 20


def rules(u55: bool) -> Rules:
    return {
        aten.addcdiv.default: lambda x, y, z, value=1: x + _scaled(y / z, value),
        aten.addcmul.default: lambda x, y, z, value=1: x + _scaled(y * z, value),
        aten.clamp_max.default: lambda x, high: x.clamp(max=high),
        aten.clamp_min.default: lambda x, low: x.clamp(min=low),
        aten.clip.default: aten.clamp.default,
        aten.cosine_similarity.default: _cosine_similarity,
        aten.diff.default: _difference,
        aten.divide.Tensor: aten.div.Tensor,
        aten.dot.default: _product_with_vector,
        aten.gru_cell.default: _gru_cell,
        aten.lerp.Scalar: _interpolate,
        aten.lerp.Tensor: _interpolate,
        aten.log2.default: lambda x: x.log() * (1 / math.log(2)),
        aten.log_sigmoid.default: lambda x: -_softplus(-x),
        aten.log_softmax.int: _log_softmax,
        aten.matmul.default: _product_with_vector,
        aten.mish.default: lambda x: x * _softplus(x).tanh(),
        aten.multiply.Tensor: aten.mul.Tensor,
        aten.mv.default: _product_with_vector,
        aten.negative.default: aten.neg.default,
        aten.relu6.default: lambda x: F.hardtanh(x, 0, 6),
        aten.rrelu.default: _randomized_relu,
        aten.rrelu_with_noise.default: lambda x, noise, *rest: _randomized_relu(x, *rest),
        aten.rrelu_with_noise_functional.default: _randomized_relu_and_noise,
        aten.rsub.Scalar: _subtract_scaled,
        aten.softplus.default: _scaled_softplus,
        aten.square.default: lambda x: x.pow(2),
        aten.subtract.Tensor: aten.sub.Tensor,
    }


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


def _interpolate(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    return start + (end - start) * weight


def _difference(
    x: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> object:
    if not x.is_floating_point() or not 0 < n < x.shape[dim]:
        return NotImplemented
    parts = [part for part in (prepend, x, append) if part is not None]
    x = torch.cat(parts, dim) if len(parts) > 1 else x
    for _ in range(n):
        x = x.narrow(dim, 1, x.shape[dim] - 1) - x.narrow(dim, 0, x.shape[dim] - 1)
    return x


def _cosine_similarity(x: Tensor, y: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Arm's own decomposition ignores `dim`."""
    shape = torch.broadcast_shapes(x.shape, y.shape)
    x, y = (z if z.shape == shape else z.expand(shape) for z in (x, y))
    x_length, y_length = ((z * z).sum(dim).sqrt().clamp(min=eps) for z in (x, y))
    return (x * y).sum(dim) / (x_length * y_length)


def _product_with_vector(x: Tensor, y: Tensor) -> object:
    """Arm's own decomposition skips matrix @ vector, and ends vector @ matrix in place."""
    if not x.is_floating_point() or min(x.dim(), y.dim()) > 1 or not x.numel():
        return NotImplemented
    if y.dim() == 1:
        return (x.reshape(-1, len(y)) @ y.unsqueeze(1)).reshape(x.shape[:-1])
    return (x.unsqueeze(0) @ y).squeeze(-2)


def _randomized_relu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> object:
    return NotImplemented if training else F.leaky_relu(x, (lower + upper) / 2)


def _randomized_relu_and_noise(x: Tensor, noise: Tensor, *rest: Any) -> object:
    result = _randomized_relu(x, *rest)
    return result if result is NotImplemented else (result, noise)


def _subtract_scaled(x: Tensor, other: float, alpha: float = 1) -> object:
    """Arm's own decomposition ignores `alpha`."""
    return NotImplemented if alpha == 1 else x * -alpha + other


def _log_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> object:
    """Arm's own takes the logarithm of quantized probabilities, of which the small ones are 0."""
    if dtype not in (None, x.dtype) or not x.dim() or not x.numel():
        return NotImplemented
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _softplus(x: Tensor) -> Tensor:
    """In the form whose every step has a small range, as quantization needs."""
    return x.relu() + (-x.abs()).exp().log1p()


def _scaled_softplus(x: Tensor, beta: float = 1, threshold: float = _SOFTPLUS_THRESHOLD) -> object:
    if threshold < _SOFTPLUS_THRESHOLD:
        return NotImplemented
    return _softplus(x) if beta == 1 else _softplus(x * beta) * (1 / beta)


def _gru_cell(
    x: Tensor,
    hidden: Tensor,
    input_weight: Tensor,
    hidden_weight: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> Tensor:
    size = hidden.shape[-1]

    def gate(source: Tensor, weight: Tensor, bias: Tensor | None, index: int) -> Tensor:
        rows = slice(index * size, (index + 1) * size)
        return F.linear(source, weight[rows], None if bias is None else bias[rows])

    fed = [gate(x, input_weight, input_bias, index) for index in range(3)]
    kept = [gate(hidden, hidden_weight, hidden_bias, index) for index in range(3)]
    reset, update = (fed[0] + kept[0]).sigmoid(), (fed[1] + kept[1]).sigmoid()
    candidate = (fed[2] + reset * kept[2]).tanh()
    return candidate + update * (hidden - candidate)
