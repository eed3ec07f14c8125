"""Operators on complex tensors, in terms of their parts."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

# These treat both parts alike, and have one tensor operand.
_LINEAR = (
    *(aten.alias.default, aten.clone.default, aten.contiguous.default, aten.detach.default),
    *(aten.expand.default, aten.flatten.using_ints, aten.flip.default, aten.mT.default),
    *(aten.mean.dim, aten.narrow.default, aten.neg.default, aten.permute.default),
    *(aten.reshape.default, aten.roll.default, aten.select.int, aten.slice.Tensor),
    *(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.sum.dim_IntList),
    *(aten.numpy_T.default, aten.t.default, aten.transpose.int, aten.unflatten.int),
    *(aten.unsqueeze.default, aten.movedim.int, aten.index.Tensor, aten.index_select.default),
    *(aten.resolve_conj.default, aten.repeat.default),
)


def parts(z: Any) -> tuple[Any, Any]:
    """Of a tensor or a number. None stands for the imaginary part of a real one."""
    if isinstance(z, Tensor):
        return (aten.real.default(z), aten.imag.default(z)) if z.is_complex() else (z, None)
    return (z.real, z.imag) if isinstance(z, complex) else (z, None)


def _if_complex(rule: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(rule)
    def checked(*args: Any, **kwargs: Any) -> Any:
        applies = any(parts(x)[1] is not None for x in pytree.tree_leaves(args))
        return rule(*args, **kwargs) if applies else NotImplemented

    return checked


def _on_each_part(operator: Callable[..., Tensor], z: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    real, imaginary = (operator(part, *args, **kwargs) for part in parts(z))
    return torch.complex(real, imaginary)


def _power(z: Tensor) -> Any:
    real, imaginary = parts(z)
    return real * real + imaginary * imaginary


def _sum(sign: int, x: Any, y: Any, alpha: float = 1) -> Tensor:
    (a, b), (c, d) = parts(x), parts(y)
    factor = sign * alpha
    real = a + c if factor == 1 else a + c * factor
    imaginary = b if d is None else d * factor if b is None else b + d * factor
    return _pair(real, imaginary)


def _pair(real: Tensor, imaginary: Any) -> Tensor:
    if not isinstance(imaginary, Tensor):
        imaginary = torch.full(real.shape, float(imaginary))
    return torch.complex(
        real, imaginary if imaginary.shape == real.shape else imaginary.expand(real.shape)
    )


def _product(multiply: Callable[..., Tensor], x: Any, y: Any) -> Tensor:
    (a, b), (c, d) = parts(x), parts(y)
    if b is None or d is None:
        return torch.complex(multiply(a, c), multiply(a, d) if b is None else multiply(b, c))
    return torch.complex(multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))


def _quotient(x: Tensor, y: Any) -> Any:
    if parts(y)[1] is None:
        return _on_each_part(torch.div, x, y)
    return x * (_conjugate(y) / _power(y) if isinstance(y, Tensor) else 1 / y)


def _conjugate(z: Tensor) -> Tensor:
    real, imaginary = parts(z)
    return torch.complex(real, -imaginary)


def _polar(length: Tensor, angle: Tensor) -> Tensor:
    return torch.complex(length * angle.cos(), length * angle.sin())


def _joined(join: Callable[..., Tensor], tensors: Sequence[Tensor], dim: int = 0) -> object:
    if not all(z.is_complex() for z in tensors):
        return NotImplemented
    real, imaginary = zip(*map(parts, tensors), strict=True)
    return torch.complex(join(real, dim), join(imaginary, dim))


def _padded(z: Tensor, pad: Sequence[int], mode: str = "constant", value: Any = None) -> object:
    return NotImplemented if value else _on_each_part(aten.pad.default, z, pad, mode)


_OF_COMPLEX: Rules = {
    **{operator: partial(_on_each_part, operator) for operator in _LINEAR},
    aten.abs.default: lambda z: _power(z).sqrt(),
    aten.absolute.default: lambda z: _power(z).sqrt(),
    aten.add.Tensor: partial(_sum, 1),
    aten.angle.default: lambda z: torch.atan2(*parts(z)[::-1]),
    aten.cat.default: partial(_joined, torch.cat),
    aten.conj.default: _conjugate,
    aten._conj.default: _conjugate,
    aten.div.Tensor: _quotient,
    aten.exp.default: lambda z: _polar(parts(z)[0].exp(), parts(z)[1]),
    aten.matmul.default: partial(_product, torch.matmul),
    aten.mul.Tensor: partial(_product, torch.mul),
    aten.pad.default: _padded,
    aten.pow.Tensor_Scalar: lambda z, exponent: z * z if exponent == 2 else NotImplemented,
    aten.stack.default: partial(_joined, torch.stack),
    aten.sub.Tensor: partial(_sum, -1),
    aten.view.default: partial(_on_each_part, aten.reshape.default),
    aten.view_as_real.default: lambda z: torch.stack(parts(z), -1),
}
RULES: Rules = {
    **{operator: _if_complex(rule) for operator, rule in _OF_COMPLEX.items()},
    aten.polar.default: _polar,
    aten.view_as_complex.default: lambda x: torch.complex(x[..., 0], x[..., 1]),
}
