"""Ways to move elements that the Arm backend lacks, as reshapes, slices and concatenations."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

_MOST_OVERLAPS = 16


def rules(u55: bool) -> Rules:
    common: Rules = {
        aten.broadcast_to.default: lambda x, shape: x.expand(shape),
        aten.channel_shuffle.default: _channel_shuffle,
        aten.copy.default: _copy,
        aten.expand_as.default: lambda x, other: x.expand(other.shape),
        aten.fill.Tensor: _copy,
        aten.hstack.default: lambda parts: _join(parts, 1, int(parts[0].dim() > 1)),
        aten.mT.default: lambda x: x.transpose(-2, -1),
        aten.narrow.default: _narrow,
        aten.numpy_T.default: lambda x: x.permute(list(reversed(range(x.dim())))),
        aten.pad.default: _crop_and_pad,
        aten.ravel.default: lambda x: x.reshape(-1),
        aten.reshape_as.default: lambda x, other: x.reshape(other.shape),
        aten.roll.default: _roll,
        aten.swapaxes.default: torch.transpose,
        aten.swapdims.default: torch.transpose,
        aten.tensor_split.sections: _split_evenly,
        aten.tensor_split.indices: _split_at,
        aten.view_as.default: lambda x, other: x.reshape(other.shape),
        aten.vstack.default: lambda parts: _join(parts, 2, 0),
    }
    only_u55: Rules = {
        aten.flip.default: _flip,
        aten.select_scatter.default: _write_one,
        aten.slice_scatter.default: _write_strided,
    }
    return {**common, **only_u55} if u55 else common


def frames(x: Tensor, size: int, step: int) -> Tensor:
    """x.unfold(-1, size, step), as rows of `step` samples side by side with their successors."""
    count, overlaps = (x.shape[-1] - size) // step + 1, math.ceil(size / step)
    if overlaps > _MOST_OVERLAPS:
        return x.unfold(-1, size, step)
    rows = resized(x, (count + overlaps - 1) * step).unflatten(-1, (-1, step))
    shifted = [rows.narrow(-2, first, count) for first in range(overlaps)]
    return resized(torch.cat(shifted, -1) if overlaps > 1 else rows, size)


def resized(x: Tensor, length: int) -> Tensor:
    return x if x.shape[-1] == length else F.pad(x, (0, length - x.shape[-1]))


def unfold(x: Tensor, dim: int, size: int, step: int) -> object:
    if not x.dim() or size > step * _MOST_OVERLAPS:
        return NotImplemented
    dim %= x.dim()
    if dim == x.dim() - 1:
        return frames(x, size, step)
    return frames(x.transpose(dim, -1), size, step).transpose(dim, -2)


def _channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return x.reshape(len(x), groups, x.shape[1] // groups, -1).permute(0, 2, 1, 3).reshape(x.shape)


def _copy(x: Tensor, source: Tensor, non_blocking: bool = False) -> object:
    """What is left of an assignment to a slice."""
    return source.expand(x.shape) if source.dtype == x.dtype else NotImplemented


def _write_one(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    """Arm would write it with a `where`, which an Ethos-U55 lacks."""
    index %= x.shape[dim]
    return x.slice_scatter(source.unsqueeze(dim), dim, index, index + 1)


def _write_strided(
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> object:
    """Each written element but the last starts a row of `step`."""
    if step == 1 or source.dtype != x.dtype or not source.numel():
        return NotImplemented
    places, outer = range(x.shape[dim])[start:end:step], math.prod(x.shape[:dim])
    old, new = (each.reshape(outer, each.shape[dim], -1) for each in (x, source))
    parts = [old[:, : places[0]], new[:, -1:], old[:, places[-1] + 1 :]]
    if len(places) > 1:
        rows = old[:, places[0] : places[-1]].unflatten(1, (-1, step))
        parts.insert(1, torch.cat([new[:, :-1].unsqueeze(2), rows[:, :, 1:]], 2).flatten(1, 2))
    return torch.cat([part for part in parts if part.numel()], 1).reshape(x.shape)


def _join(parts: Sequence[Tensor], least_rank: int, dim: int) -> object:
    return (
        torch.cat(list(parts), dim) if all(x.dim() >= least_rank for x in parts) else NotImplemented
    )


def _narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    start += x.shape[dim] if start < 0 else 0
    result: Tensor = aten.slice.Tensor(x, dim, start, start + length)
    return result


def _split_at(x: Tensor, indices: Sequence[int], dim: int = 0) -> list[Tensor]:
    return [aten.slice.Tensor(x, dim, *ends) for ends in pairwise([0, *indices, x.shape[dim]])]


def _split_evenly(x: Tensor, sections: int, dim: int = 0) -> list[Tensor]:
    size, longer = divmod(x.shape[dim], sections)
    return _split_at(x, [part * size + min(part, longer) for part in range(1, sections)], dim)


def _crop_and_pad(
    x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> object:
    """TOSA has no negative padding."""
    if mode != "constant" or min(pad, default=0) >= 0:
        return NotImplemented
    for index in range(len(pad) // 2):
        start, end = (max(-amount, 0) for amount in pad[2 * index : 2 * index + 2])
        if start or end:
            x = _narrow(x, -1 - index, start, x.shape[-1 - index] - start - end)
    return F.pad(x, [max(amount, 0) for amount in pad], value=value) if max(pad) > 0 else x


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return _roll(x.flatten(), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        if cut := -shift % x.shape[dim]:
            x = torch.cat([_narrow(x, dim, cut, x.shape[dim] - cut), _narrow(x, dim, 0, cut)], dim)
    return x


def _flip(x: Tensor, dims: Sequence[int]) -> object:
    """An Ethos-U55 reverses only the second or third axis of four."""
    if x.dim() == 0 or (x.dim() == 4 and len(dims) == 1 and dims[0] % 4 in (1, 2)):
        return NotImplemented
    shape = x.shape
    for dim in dims:
        x = x.reshape(1, math.prod(shape[:dim]), shape[dim], -1).flip(2)
    return x.reshape(shape)
