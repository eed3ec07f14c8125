"""Operators that only move elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.model.onnx.operators.registry import CONVERTERS, Converter, converts

Sizes = Sequence[int]

_LARGEST_INTEGERS = (2**31 - 1, 2**63 - 1)
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


@converts("Reshape", "shape")
def reshape(x: Tensor, shape: Sizes, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@converts("Flatten")
def flatten(x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), -1)


@converts("Squeeze", "axes")
def squeeze(x: Tensor, axes: Any = None) -> Tensor:
    chosen = range(x.ndim) if axes is None else np.ravel(axes) % x.ndim
    return x.reshape([n for axis, n in enumerate(x.shape) if n != 1 or axis not in chosen])


@converts("Unsqueeze", "axes")
def unsqueeze(x: Tensor, axes: Any) -> Tensor:
    for axis in sorted(np.ravel(axes) % (x.ndim + np.size(axes))):
        x = x.unsqueeze(int(axis))
    return x


@converts("Transpose")
def transpose(x: Tensor, perm: Sizes | None = None) -> Tensor:
    return x.permute(*reversed(range(x.ndim))) if perm is None else x.permute(*perm)


@converts("Expand", "shape")
def expand(x: Tensor, shape: Sizes) -> Tensor:
    sizes = np.broadcast_shapes(tuple(x.shape), tuple(shape))
    return x if sizes == x.shape else x.expand(sizes)


@converts("Tile", "repeats")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    return x.repeat(*repeats)


@converts("Concat")
def concatenate(*parts: Tensor, axis: int) -> Tensor:
    return torch.cat(parts, axis)


@converts("Split", "split")
def split(x: Tensor, outputs: int, axis: int = 0, **settings: Any) -> Sequence[Tensor]:
    return torch.split(x, settings.get("split") or math.ceil(x.shape[axis] / outputs), axis)


@converts("Slice", "starts ends axes steps")
def cut(x: Tensor, starts: Sizes, ends: Sizes, axes: Sizes = (), steps: Sizes = ()) -> Tensor:
    bounds = zip(starts, ends, steps or [1] * len(starts), strict=True)
    for axis, (start, end, step) in zip(axes or range(len(starts)), bounds, strict=True):
        size = x.shape[axis]
        if (
            step < 0
        ):  # ONNX Runtime starts at the first element at least, and takes these for no end.
            start, end = max(start, -size), -size - 1 if end in _LARGEST_INTEGERS else end
        kept = range(size)[start:end:step]
        if step < 0:
            x, kept = x.flip(axis), range(size - 1 - kept.start, size - 1 - kept.stop, -step)
        if len(kept) != size:
            x = x[(*[slice(None)] * (axis % x.ndim), slice(kept.start, kept.stop, kept.step))]
    return x


def gather(x: Tensor, indices: Any, axis: int = 0) -> Tensor:
    axis %= x.ndim
    if isinstance(indices, int):
        return x.select(axis, indices)
    if axis == 0 and x.ndim == 2 and isinstance(x, torch.nn.Parameter):
        return F.embedding(indices, x)
    index: tuple[Any, ...] = (*[slice(None)] * axis, indices)
    return x[index]


CONVERTERS["Gather"] = Converter(gather, numbers=(1,))


@converts("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x.gather(axis, indices.long() % x.shape[axis])  # They may count from the end.


@converts("GatherND")
def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    if batch_dims:
        raise ValueError("it has batch dimensions.")
    return x[indices.unbind(-1)]


@converts("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    if reduction not in ("none", "add"):
        raise ValueError(f"its reduction is {reduction}.")
    return x.index_put(indices.unbind(-1), updates, accumulate=reduction == "add")


@converts("armsdk.Assign")
def assign(x: Tensor, values: Tensor, sides: Sequence[range], axis: int = 0) -> Tensor:
    """`sides` are those of a box in the axes from `axis` on."""
    if not sides:
        return values.reshape(x.shape)
    start, stop, size = sides[0].start, sides[0].stop, x.shape[axis]
    inside = x if len(sides[0]) == size else x.narrow(axis, start, stop - start)
    parts = [assign(inside, values, sides[1:], axis + 1)]
    parts[:0] = [x.narrow(axis, 0, start)] if start else []
    parts += [x.narrow(axis, stop, size - stop)] if stop < size else []
    return torch.cat(parts, axis) if len(parts) > 1 else parts[0]


@converts("Pad", "pads value axes")
def pad(x: Tensor, pads: Sizes, value: Any = 0, axes: Sizes = (), mode: str = "constant") -> Tensor:
    pairs = [(0, 0)] * x.ndim
    for entry, axis in enumerate(axes or range(x.ndim)):
        pairs[axis] = pads[entry], pads[len(pads) // 2 + entry]
    # PyTorch's other modes leave out the batch and the channels.
    untouched = 0 if mode == "constant" or np.any(pairs[:2]) else 2
    amounts = [amount for pair in reversed(pairs[untouched:]) for amount in pair]
    if mode == "constant":
        while amounts[-2:] == [0, 0]:
            del amounts[-2:]
        return F.pad(x, amounts, value=np.ravel(value).item()) if amounts else x
    if untouched:
        return F.pad(x, amounts, _PAD_MODES[mode])
    return F.pad(x[None], amounts, _PAD_MODES[mode])[0]


@converts("Trilu", "k")
def triangle(x: Tensor, k: int = 0, upper: int = 1) -> Tensor:
    return x.triu(k) if upper else x.tril(k)


@converts("DepthToSpace")
def depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, blocksize)


@converts("SpaceToDepth")
def space_to_depth(x: Tensor, blocksize: int) -> Any:
    return (
        F.pixel_unshuffle(x, blocksize)
        .unflatten(1, (-1, blocksize**2))
        .transpose(1, 2)
        .flatten(1, 2)
    )
