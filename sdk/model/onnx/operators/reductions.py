"""Operators that work along axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts

Reduction = Callable[[Tensor, list[int], bool], Tensor]


def _product(x: Tensor, axes: list[int], keep: bool) -> Tensor:
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keep)
    return x


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": lambda x, axes, keep: x.abs().sum(axes, keep),
    "ReduceL2": lambda x, axes, keep: torch.linalg.vector_norm(x, 2, axes, keep),
    "ReduceLogSum": lambda x, axes, keep: x.sum(axes, keep).log(),
    "ReduceLogSumExp": torch.logsumexp,
    "ReduceMax": torch.amax,
    "ReduceMean": torch.mean,
    "ReduceMin": torch.amin,
    "ReduceProd": _product,
    "ReduceSum": torch.sum,
    "ReduceSumSquare": lambda x, axes, keep: (x * x).sum(axes, keep),
}


def _reduce(
    reduction: Reduction,
    x: Tensor,
    axes: Any = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    chosen = np.ravel(axes).tolist()
    if not chosen and noop_with_empty_axes:
        return reduction(x.unsqueeze(-1), [-1], False).to(x.dtype)  # It may square, for example.
    result = reduction(x, chosen or list(range(x.ndim)), bool(keepdims))
    return result if result.dtype == x.dtype else result.to(x.dtype)


def _position(
    find: Callable[..., Tensor],
    x: Tensor,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    if select_last_index:
        return x.shape[axis] - 1 - find(x.flip(axis), axis, bool(keepdims))
    return find(x, axis, bool(keepdims))


for _kind, _reduction in _REDUCTIONS.items():
    converts(_kind, "axes")(partial(_reduce, _reduction))
converts("ArgMax")(partial(_position, torch.argmax))
converts("ArgMin")(partial(_position, torch.argmin))


@converts("CumSum", "axis")
def cumulative_sum(x: Tensor, axis: Any, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = np.ravel(axis).item()
    sums = (
        x.flip(axis).cumsum(axis, dtype=x.dtype).flip(axis)
        if reverse
        else x.cumsum(axis, dtype=x.dtype)
    )
    return sums - x if exclusive else sums


@converts("TopK", "k")
def top_k(
    x: Tensor, k: Any, axis: int = -1, largest: int = 1, **_sorted: int
) -> tuple[Tensor, ...]:
    """Of equal values the lower index comes first, which torch.topk does not promise."""
    count, order = np.ravel(k).item(), x.sort(stable=True, dim=axis, descending=bool(largest))
    return x.topk(count, axis, bool(largest)).values, torch.ops.aten.slice(order[1], axis, 0, count)
