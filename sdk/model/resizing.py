"""Resizing as other frameworks define it, in the calls that PyTorch code would make."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.program.plan import Array


def source_places(transform: str, before: int, after: int, scale: float) -> Array:
    """Where along an axis of the input each element of the output lies."""
    places = np.arange(after, dtype=np.float32)
    if transform == "asymmetric":
        return places / np.float32(scale)
    if transform == "align_corners":
        return places * (before - 1) / max(after - 1, 1)
    if transform not in ("half_pixel", "pytorch_half_pixel"):
        raise ValueError(f"its coordinate_transformation_mode is {transform}.")
    return (
        (places + 0.5) / np.float32(scale) - 0.5
        if after > 1 or transform == "half_pixel"
        else places
    )


def resized_nearest(x: Tensor, sources: Sequence[Array], rounding: str) -> Tensor:
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    whole = np.ceil if rounding in ("ceil", "round_prefer_floor") else np.floor
    axes = list(zip(x.shape, sources, strict=True))
    chosen = [whole(places + shift).clip(0, size - 1).astype(int) for size, places in axes]
    repeats = [np.arange(len(places)) * size // len(places) for size, places in axes]
    sizes = [len(places) for places in sources]
    if x.ndim > 2 and sizes[:2] == list(x.shape[:2]) and all(map(np.array_equal, chosen, repeats)):
        return F.interpolate(x, sizes[2:])
    for axis, positions in enumerate(chosen):
        if not np.array_equal(positions, np.arange(x.shape[axis])):
            x = x.index_select(axis, torch.tensor(positions))
    return x


def resized_linearly(x: Tensor, sources: Sequence[Array]) -> Tensor:
    axes = list(zip(x.shape, sources, strict=True))
    sizes = [len(places) for places in sources]
    for transform in ("half_pixel", "align_corners"):
        usual = (
            source_places(transform, size, len(places), len(places) / size) for size, places in axes
        )
        if (
            x.ndim in (3, 4)
            and sizes[:2] == list(x.shape[:2])
            and all(map(np.allclose, sources, usual))
        ):
            mode = "linear" if x.ndim == 3 else "bilinear"
            return F.interpolate(
                x, sizes[2:], mode=mode, align_corners=transform == "align_corners"
            )
    for axis, (size, places) in enumerate(axes):
        if not np.array_equal(places, np.arange(size)):
            distances = np.abs(places.clip(0, size - 1)[:, None] - np.arange(size))
            weights = torch.tensor((1 - distances).clip(0), dtype=x.dtype)
            x = F.linear(x.transpose(axis, -1), weights).transpose(axis, -1)
    return x
