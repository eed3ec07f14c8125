"""Arithmetic, activations and conditions."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.model.onnx.operators.registry import CONVERTERS, Converter, converts

_SAME_NAMES = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsNaN Log Neg Reciprocal "
    "Relu Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh"
)
_PLAIN: dict[str, Callable[..., Tensor]] = {
    **{kind: getattr(torch, kind.lower()) for kind in _SAME_NAMES.split()},
    "And": torch.logical_and,
    "Or": torch.logical_or,
    "Xor": torch.logical_xor,
    "Not": torch.logical_not,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "BitwiseNot": torch.bitwise_not,
    "HardSwish": F.hardswish,
    "Mish": F.mish,
    "Softplus": F.softplus,
    "Softsign": F.softsign,
    "Max": lambda *operands: reduce(torch.maximum, operands),
    "Min": lambda *operands: reduce(torch.minimum, operands),
    "Sum": lambda *operands: reduce(torch.add, operands),
    "Mean": lambda *operands: reduce(torch.add, operands) / len(operands),
    "CastLike": lambda x, like, **_: x.to(like.dtype),
}
CONVERTERS.update({kind: Converter(function) for kind, function in _PLAIN.items()})


def _divide(x: Any, y: Any) -> Any:
    is_real = (x if isinstance(x, Tensor) else y).is_floating_point()
    return x / y if is_real else torch.div(x, y, rounding_mode="trunc")


def _power(x: Any, y: Any) -> Any:
    return (x**y).to(x.dtype) if isinstance(x, Tensor) and not x.is_floating_point() else x**y


def _where(condition: Tensor, x: Any, y: Any) -> Tensor:
    if isinstance(y, Tensor) and not isinstance(x, Tensor):
        return y.masked_fill(condition, x)
    if isinstance(x, float) and isinstance(y, float):  # An additive mask, in its usual form.
        return torch.full(condition.shape, x).masked_fill(condition.logical_not(), y)
    return torch.where(condition, x, y)


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Pow": _power,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
CONVERTERS.update({kind: Converter(function, numbers=(0, 1)) for kind, function in _BINARY.items()})
CONVERTERS["Where"] = Converter(_where, numbers=(1, 2))


@converts("Mod")
def modulo(x: Tensor, y: Tensor, fmod: int = 0) -> Tensor:
    return torch.fmod(x, y) if fmod else torch.remainder(x, y)


@converts("Cast")
def cast(x: Tensor, to: int, **_of_float8: Any) -> Tensor:
    dtype = torch.from_numpy(np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(to))).dtype
    return x if x.dtype == dtype else x.to(dtype)


@converts("Dropout", "ratio training_mode")
def dropout(x: Tensor, outputs: int, training_mode: bool = False, **_: Any) -> Any:
    if training_mode:
        raise ValueError("it is in training mode. Export the model after model.eval().")
    return x if outputs == 1 else (x, torch.ones_like(x, dtype=torch.bool))


@converts("Clip", "min max")
def clip(x: Tensor, **bounds: Any) -> Tensor:
    low, high = (np.ravel(bounds.get(end, np.nan)).item() for end in ("min", "max"))
    if math.isnan(low) or math.isnan(high):
        given = [None if math.isnan(bound) else bound for bound in (low, high)]
        return x if given == [None, None] else x.clamp(*given)
    return F.hardtanh(x, low, high) if x.is_floating_point() and low < high else x.clamp(low, high)


@converts("IsInf")
def is_infinite(x: Tensor, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return x.isinf()
    return x == (math.inf if detect_positive else -math.inf if detect_negative else math.nan)


@converts("Celu")
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@converts("Elu")
def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@converts("Selu")
def selu(x: Tensor, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Tensor:
    return torch.ops.aten.elu(x, alpha, gamma)  # type: ignore[no-any-return]


@converts("Gelu")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return F.gelu(x, approximate=approximate)


@converts("HardSigmoid")
def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return F.hardsigmoid(x)
    return F.hardtanh(x * alpha + beta, 0, 1)


@converts("LeakyRelu")
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@converts("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    sizes = (1,) * (x.ndim - slope.ndim) + tuple(slope.shape)
    if slope.numel() == 1 or sizes[1:2] == (slope.numel(),):
        return F.prelu(x, slope.flatten())
    return F.relu(x) - slope * F.relu(-x)


@converts("Swish")
def swish(x: Tensor, alpha: float = 1.0) -> Tensor:
    return F.silu(x) if alpha == 1 else x * torch.sigmoid(x * alpha)
