"""Products, norms and attention."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts

converts("MatMul")(torch.matmul)
converts("armsdk.Linear")(F.linear)


@converts("Gemm")
def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **settings: float) -> Tensor:
    product = (a.T if settings.get("transA") else a) @ (b.T if settings.get("transB") else b)
    alpha, beta = settings.get("alpha", 1), settings.get("beta", 1)
    product = product if alpha == 1 else product * alpha
    return product if c is None else product + (c if beta == 1 else c * beta)


@converts("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return torch.einsum(equation, *operands)


def _softmax(function: Callable[..., Tensor], x: Tensor, opset: int, axis: int | None) -> Tensor:
    """Before opset 13 it spans all axes from `axis` on."""
    axis = (-1 if opset >= 13 else 1) if axis is None else axis
    if opset >= 13 or axis % x.ndim == x.ndim - 1:
        return function(x, axis)
    return function(x.flatten(axis), -1).reshape(x.shape)


@converts("Softmax")
def softmax(x: Tensor, opset: int, axis: int | None = None) -> Tensor:
    return _softmax(torch.softmax, x, opset, axis)


@converts("LogSoftmax")
def log_softmax(x: Tensor, opset: int, axis: int | None = None) -> Tensor:
    return _softmax(torch.log_softmax, x, opset, axis)


@converts("BatchNormalization")
def batch_norm(
    x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, **settings: float
) -> Tensor:
    if settings.get("training_mode"):
        raise ValueError("it is in training mode. Export the model after model.eval().")
    return F.batch_norm(x, mean, variance, gain, bias, eps=settings.get("epsilon", 1e-5))


@converts("InstanceNormalization")
def instance_norm(x: Tensor, gain: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    return F.group_norm(x, x.shape[1], gain, bias, epsilon)


@converts("GroupNormalization")
def group_norm(
    x: Tensor, gain: Tensor, bias: Tensor, num_groups: int, epsilon: float = 1e-5, **_: int
) -> Tensor:
    repeats = x.shape[1] // len(gain)  # In opset 18 they have one entry for each group.
    gain, bias = (p if repeats == 1 else p.repeat_interleave(repeats) for p in (gain, bias))
    return F.group_norm(x, num_groups, gain, bias, epsilon)


@converts("LayerNormalization")
def layer_norm(
    x: Tensor,
    gain: Tensor | None = None,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    **_: int,
) -> Tensor:
    shape = x.shape[axis:]
    gain, bias = (p if p is None or p.shape == shape else p.expand(shape) for p in (gain, bias))
    return F.layer_norm(x, shape, gain, bias, epsilon)


@converts("RMSNormalization")
def rms_norm(x: Tensor, gain: Tensor, axis: int = -1, epsilon: float = 1e-5, **_: int) -> Tensor:
    return F.rms_norm(x, list(x.shape[axis:]), gain, epsilon)


@converts("LpNormalization")
def normalize(x: Tensor, axis: int = -1, p: int = 2) -> Tensor:
    return F.normalize(x, p, axis)


@converts("armsdk.Attention")
def restored_attention(
    query: Tensor, keys: Tensor, value: Tensor, mask: Tensor | None, scale: float
) -> Tensor:
    return F.scaled_dot_product_attention(query, keys.transpose(-1, -2), value, mask, scale=scale)


@converts("Attention")
def attention(
    query: Tensor, key: Tensor, value: Tensor, *others: Tensor | None, **settings: Any
) -> Tensor:
    mask, *past = others or [None]
    if any(tensor is not None for tensor in past):
        raise ValueError("it has a cache.")
    plain = ("is_causal", "kv_num_heads", "q_num_heads", "scale", "softmax_precision")
    if unusual := [name for name, value in settings.items() if value and name not in plain]:
        raise ValueError(f"it has the attribute {unusual[0]}.")
    attend = partial(
        F.scaled_dot_product_attention,
        attn_mask=mask,
        is_causal=bool(settings.get("is_causal")),
        scale=settings.get("scale"),
    )
    if query.ndim == 4:
        return attend(query, key, value, enable_gqa=query.shape[1] != key.shape[1])
    counts = settings["q_num_heads"], settings["kv_num_heads"], settings["kv_num_heads"]
    pairs = zip((query, key, value), counts, strict=True)
    heads = [x.unflatten(2, (count, -1)).transpose(1, 2) for x, count in pairs]
    return attend(*heads, enable_gqa=counts[0] != counts[1]).transpose(1, 2).flatten(2)
