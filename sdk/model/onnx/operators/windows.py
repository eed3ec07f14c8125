"""Convolution, pooling and resizing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.model.onnx.operators.registry import converts
from armsdk.model.resizing import resized_linearly, resized_nearest, source_places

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

    def trimmed(self, pooled: Tensor, x: Tensor) -> Tensor:
        """With `ceil_mode`, no window may start in the padding at the end."""
        for axis, (before, step) in enumerate(zip(self.before, self.strides, strict=True), 2):
            count = -(-(x.shape[axis] + before) // step)
            pooled = pooled.narrow(axis, 0, count) if count < pooled.shape[axis] else pooled
        return pooled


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
    window = _Window.of(x, weights.shape[2:], settings)
    mode, extra = settings.get("auto_pad", ""), settings.get("output_padding", 0)
    if "output_shape" in settings or mode.startswith("SAME"):
        sizes, reach = np.array(x.shape[2:]), np.subtract(weights.shape[2:], 1) * window.dilations
        wanted = settings.get("output_shape", sizes * window.strides)[-len(sizes) :]
        totals = (sizes - 1) * window.strides + reach + 1 + extra - wanted
        extra, totals = (extra - totals.clip(max=0)).tolist(), totals.clip(0)
        before = totals // 2 if mode == "SAME_UPPER" else totals - totals // 2
        window = replace(window, before=before.tolist(), after=(totals - before).tolist())
    common = list(map(min, window.before, window.after))
    groups = settings.get("group", 1)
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
    padded, padding = window.padded(x, -math.inf, kernel_shape)
    pool = getattr(F, f"max_pool{x.ndim - 2}d")
    peaks = pool(padded, kernel_shape, window.strides, padding, window.dilations, bool(ceil_mode))
    return window.trimmed(peaks, x) if ceil_mode else peaks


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

    def averaged(image: Tensor) -> Any:
        mean = pool(image, *geometry, bool(count_include_pad))
        return window.trimmed(mean, x) if ceil_mode else mean

    if padded is x or count_include_pad:
        return averaged(padded)
    return averaged(padded) / averaged(
        window.padded(torch.ones(1, 1, *x.shape[2:]), 0, kernel_shape)[0]
    )


@converts("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Any:
    return getattr(F, f"adaptive_avg_pool{x.ndim - 2}d")(x, 1)


@converts("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(list(range(2, x.ndim)), keepdim=True)


@converts("Upsample", "scales")
def upsample(x: Tensor, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if mode == "nearest":  # Where it shrinks, ONNX Runtime rounds up.
        axes = zip(x.shape, np.array(scales, np.float32), strict=True)
        places = [
            (np.ceil if s < 1 else np.floor)(
                source_places("asymmetric", n, int(s * np.float32(n)), s)
            )
            for n, s in axes
        ]
        return resized_nearest(x, places, "floor")
    return resize(x, 11, scales=scales, mode=mode, **floor)


@converts("Resize", "roi scales sizes")
def resize(
    x: Tensor, opset: int, producer: str = "", mode: str = "nearest", **settings: Any
) -> Tensor:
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
    is_uneven = not np.allclose(np.multiply(x.shape, scales), sizes, rtol=1e-6)
    if transform == "align_corners" and is_uneven and producer != "pytorch":
        raise ValueError(
            "it aligns corners, and its scales give no whole size. The specification and ONNX "
            "Runtime differ on that, so give it sizes."
        )
    sources = [source_places(transform, *axis) for axis in zip(x.shape, sizes, scales, strict=True)]
    if mode == "nearest":
        return resized_nearest(x, sources, settings.get("nearest_mode", "round_prefer_floor"))
    if mode != "linear":
        raise ValueError(f"its mode is {mode}.")
    return resized_linearly(x, sources)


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
