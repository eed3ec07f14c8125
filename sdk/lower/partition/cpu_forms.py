"""Operators that neither the NPU nor a CPU kernel has, in terms of those that the kernels have.

They are taken apart after quantization, so nothing is rounded to codes between their parts.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten

_SUM, _MEAN = 0, 1  # The modes of an embedding bag.


def _distances(x: Tensor, y: Tensor, p: float, _mode: int | None) -> Tensor:
    result: Tensor = torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)
    return result


def _kth_smallest(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    last = (part.narrow(dim, k - 1, 1) for part in x.topk(k, dim, largest=False))
    return tuple(part if keepdim else part.squeeze(dim) for part in last)


def _median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _kth_smallest(x, (x.shape[dim] + 1) // 2, dim, keepdim)


def _running(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int) -> Tensor:
    """Each round doubles the number of elements that a result has seen."""
    size = x.shape[dim]
    for reach in (1 << bit for bit in range((size - 1).bit_length())):
        later = combine(x.narrow(dim, 0, size - reach), x.narrow(dim, reach, size - reach))
        x = torch.cat([x.narrow(dim, 0, reach), later], dim)
    return x


def _running_extreme(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    values = _running(combine, x, dim)
    positions = torch.arange(x.shape[dim]).view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))
    return values, _running(torch.maximum, positions * (x == values), dim)


def _search_sorted(
    ordered: Tensor,
    x: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Counts the smaller elements, for which their order does not matter."""
    ordered, x = ordered.unsqueeze(-2) if ordered.dim() > 1 else ordered, x.unsqueeze(-1)
    is_after = ordered > x if right or side == "right" else ordered >= x
    return (~is_after).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


def _embedding_bag(
    table: Tensor,
    ids: Tensor,
    starts: Tensor,
    _scale_gradients: bool = False,
    mode: int = _SUM,
    _sparse: bool = False,
    weights: Tensor | None = None,
    has_end: bool = False,
    padding: int = -1,
) -> tuple[Tensor, ...]:
    """The last three results serve only training."""
    bounds = (starts if has_end else F.pad(starts, (0, 1), value=len(ids))).unsqueeze(1)
    positions = torch.arange(len(ids))
    is_in = (positions >= bounds[:-1]) & (positions < bounds[1:])
    is_in = is_in if padding < 0 else is_in & (ids != padding)
    rows, counts = F.embedding(ids, table), is_in.sum(1, keepdim=True)
    if mode in (_SUM, _MEAN):
        bags = (is_in.to(rows.dtype) if weights is None else is_in * weights) @ rows
        bags = bags / counts.clamp(min=1) if mode == _MEAN else bags
    else:
        bags = rows.where(is_in.unsqueeze(2), -math.inf).amax(1).where(counts > 0, 0)
    return bags, ids, ids, ids


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    positions = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return source.flatten()[positions].view(x.shape).where(mask, x)


CPU_FORMS: dict[Any, Callable[..., Any]] = {
    aten._cdist_forward.default: _distances,
    aten._embedding_bag.default: _embedding_bag,
    aten._embedding_bag_forward_only.default: _embedding_bag,
    aten.bucketize.Tensor: lambda x, ordered, **named: _search_sorted(ordered, x, **named),
    aten.cummax.default: partial(_running_extreme, torch.maximum),
    aten.cummin.default: partial(_running_extreme, torch.minimum),
    aten.kthvalue.default: _kth_smallest,
    aten.logcumsumexp.default: partial(_running, torch.logaddexp),
    aten.masked_scatter.default: _masked_scatter,
    aten.median.default: lambda x: _median(x.flatten(), 0)[0],
    aten.median.dim: _median,
    aten.searchsorted.Tensor: _search_sorted,
}
