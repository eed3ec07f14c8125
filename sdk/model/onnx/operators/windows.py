"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts
from armsdk.program.plan import Array

Sizes = Sequence[int]


@dataclass(frozen=True)
class _Window:
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]

    @classmethod
    def of(cls, x: Tensor, kernel: Sizes, settings: dict[str, Any]) -> "_Window":
        rank = len(kernel)
        strides, dilations = (settings.get(name, [1] * rank) for name in ("strides", "dilations"))
        pads, mode = settings.get("pads", [0] * 2 * rank), settings.get("auto_pad", "NOTSET")
        if not mode.startswith("SAME"):
            return cls(strides, dilations, pads[:rank], pads[rank:])
        totals = [
            max(0, (math.ceil(size / step) - 1) * step + (taps - 1) * gap + 1 - size)
            for size, step, taps, gap in zip(x.shape[2:], strides, kernel, dilations, strict=True)
        ]
        small, large = [total // 2 for total in totals], [-(-total // 2) for total in totals]
        return cls(
            strides, dilations, *((small, large) if mode == "SAME_UPPER" else (large, small))
        )

    def padded(self, x: Tensor, value: float = 0, kernel: Sizes = ()) -> tuple[Tensor, list[int]]:
        """Pad by hand where PyTorch cannot: unevenly, or by more than half of a pool's `kernel`."""
        is_wide = any(2 * amount > taps for amount, taps in zip(self.before, kernel, strict=False))
        if self.before == self.after and not is_wide:
            return x, self.before
        pairs = zip(self.before[::-1], self.after[::-1], strict=True)
        return F.pad(x, [n for pair in pairs for n in pair], value=value), [0] * len(self.before)


@converts("Conv")
def convolution(x: Tensor, weights: Tensor, bias: Tensor | None = None, **settings: Any) -> Any:
    window = _Window.of(x, weights.shape[2:], settings)
    x, padding = window.padded(x)
    convolve = getattr(F, f"conv{x.ndim - 2}d")
    return convolve(
        x, weights, bias, window.strides, padding, window.dilations, settings.get("group", 1)
    )


@converts("ConvTranspose")
def transposed_convolution(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, **settings: Any
) -> Any:
    if "output_shape" in settings or settings.get("auto_pad", "").startswith("SAME"):
        raise ValueError("it has an output_shape or auto_pad. Give it pads.")
    window = _Window.of(x, weights.shape[2:], settings)
    common = list(map(min, window.before, window.after))
    extra, groups = settings.get("output_padding", 0), settings.get("group", 1)
    convolve = getattr(F, f"conv_transpose{x.ndim - 2}d")
    y = convolve(x, weights, bias, window.strides, common, extra, groups, window.dilations)
    for axis, (before, after, done) in enumerate(
        zip(window.before, window.after, common, strict=True), 2
    ):
        if before != after:
            y = y.narrow(axis, before - done, y.shape[axis] - before - after + 2 * done)
    return y


@converts("MaxPool")
def max_pool(x: Tensor, kernel_shape: Sizes, ceil_mode: int = 0, **settings: Any) -> Any:
    window = _Window.of(x, kernel_shape, settings)
    x, padding = window.padded(x, -math.inf, kernel_shape)
    pool = getattr(F, f"max_pool{x.ndim - 2}d")
    return pool(x, kernel_shape, window.strides, padding, window.dilations, bool(ceil_mode))


@converts("AveragePool")
def average_pool(
    x: Tensor, kernel_shape: Sizes, ceil_mode: int = 0, count_include_pad: int = 0, **settings: Any
) -> Any:
    window = _Window.of(x, kernel_shape, settings)
    if set(window.dilations) != {1}:
        raise ValueError("it is dilated.")
    padded, padding = window.padded(x, 0, kernel_shape)
    pool = getattr(F, f"avg_pool{x.ndim - 2}d")
    geometry = kernel_shape, window.strides, padding, bool(ceil_mode)
    mean = pool(padded, *geometry, bool(count_include_pad))
    if padded is x or count_include_pad:
        return mean
    return mean / pool(window.padded(torch.ones(1, 1, *x.shape[2:]), 0, kernel_shape)[0], *geometry)


@converts("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Any:
    return getattr(F, f"adaptive_avg_pool{x.ndim - 2}d")(x, 1)


@converts("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(list(range(2, x.ndim)), keepdim=True)


@converts("Upsample", "scales")
def upsample(x: Tensor, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return resize(x, 11, scales=scales, mode=mode, **floor)


@converts("Resize", "roi scales sizes")
def resize(x: Tensor, opset: int, mode: str = "nearest", **settings: Any) -> Tensor:
    if opset == 10:  # Its second input is the scales.
        return upsample(x, settings["roi"], mode)
    if (
        settings.get("antialias")
        or settings.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        raise ValueError("it is antialiased or keeps the aspect ratio.")
    sizes, scales = list(x.shape), [1.0] * x.ndim
    for entry, axis in enumerate(settings.get("axes", range(x.ndim))):
        if "sizes" in settings:
            sizes[axis] = settings["sizes"][entry]
            scales[axis] = sizes[axis] / x.shape[axis]
        else:
            scales[axis] = settings["scales"][entry]
            sizes[axis] = int(np.float32(scales[axis]) * np.float32(x.shape[axis]))
    transform = settings.get("coordinate_transformation_mode", "half_pixel")
    sources = [_sources(transform, *axis) for axis in zip(x.shape, sizes, scales, strict=True)]
    if mode == "nearest":
        return _nearest(x, sources, settings.get("nearest_mode", "round_prefer_floor"))
    if mode != "linear":
        raise ValueError(f"its mode is {mode}.")
    return _linear(x, sources)


def _sources(transform: str, before: int, after: int, scale: float) -> Array:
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


def _nearest(x: Tensor, sources: Sequence[Array], rounding: str) -> Tensor:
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


def _linear(x: Tensor, sources: Sequence[Array]) -> Tensor:
    axes = list(zip(x.shape, sources, strict=True))
    sizes = [len(places) for places in sources]
    for transform in ("half_pixel", "align_corners"):
        usual = (
            _sources(transform, size, len(places), len(places) / size) for size, places in axes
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


@converts("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return F.grid_sample(x, grid, mode, padding_mode, bool(align_corners))
