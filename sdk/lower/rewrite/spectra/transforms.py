"""Fourier transforms as linear layers.

The weights are what PyTorch's own transform makes of an identity, so they follow it in every mode.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.data_movement import frames, resized
from armsdk.lower.rewrite.engine import Rules
from armsdk.lower.rewrite.spectra.arithmetic import parts

aten = torch.ops.aten

MOST_POINTS = 4096  # The weights grow with its square.

Transform = Callable[..., Tensor]


def _along_last_axis(transform: Transform, x: Tensor, window: Tensor | None = None) -> Tensor:
    identity = torch.eye(x.shape[-1], dtype=torch.float64)
    identity = identity if window is None else identity * window
    sums: list[Any] = [None, None]
    for part, unit in zip(parts(x), (1, 1j), strict=True):
        responses = parts(transform(identity * unit)) if part is not None else ()
        for index, response in enumerate(responses):
            if response is not None:
                term = F.linear(part, response.t().float())
                sums[index] = term if sums[index] is None else sums[index] + term
    result: Tensor = sums[0] if sums[1] is None else torch.complex(*sums)
    return result


def _along_one_axis(
    transform: Transform, x: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
) -> object:
    if max(x.shape[dim], n or 0) > MOST_POINTS:
        return NotImplemented
    transform = partial(transform, n=n, norm=norm)
    if dim in (-1, x.dim() - 1):
        return _along_last_axis(transform, x)
    return _along_last_axis(transform, x.transpose(dim, -1)).transpose(dim, -1)


def _along_axes(
    last: Transform,
    others: Transform,
    default: Sequence[int] | None,
    x: Tensor,
    s: Sequence[int] | None = None,
    dim: Sequence[int] | None = None,
    norm: str | None = None,
) -> Tensor:
    axes = dim or default or range(-len(s or x.shape), 0)
    sizes = [None if size == -1 else size for size in s or [-1] * len(axes)]
    steps = list(zip([others] * (len(axes) - 1) + [last], sizes, axes, strict=True))
    # The axis that is real on one side comes first or last, whichever that side is.
    for transform, size, axis in steps if last is torch.fft.irfft else reversed(steps):
        x = transform(x, size, axis, norm)
    return x


def _decomposed(
    last: Transform, x: Tensor, dim: Sequence[int], scaling: int, s: Sequence[int] | None = None
) -> Tensor:
    """The core operators, as a program has them after run_decompositions()."""
    is_inverse = last in (torch.fft.ifft, torch.fft.irfft)
    norm = ("backward", "ortho", "forward")[2 - scaling if is_inverse else scaling]
    return _along_axes(last, torch.fft.ifft if is_inverse else torch.fft.fft, None, x, s, dim, norm)


def _short_time(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> object:
    """torch.stft has already padded the signal."""
    if n_fft > MOST_POINTS:
        return NotImplemented
    window = torch.ones(win_length or n_fft) if window is None else window
    if align_to_window:
        x = F.pad(x, [(n_fft - len(window)) // 2] * 2)
    is_halved = not x.is_complex() if onesided is None else onesided
    transform = torch.fft.rfft if is_halved else torch.fft.fft
    transform = partial(transform, norm="ortho" if normalized else None)
    framed = frames(x, n_fft, hop_length or n_fft // 4)
    spectrum = _along_last_axis(transform, framed, _centred(window, n_fft)).transpose(-2, -1)
    return spectrum if return_complex or x.is_complex() else torch.view_as_real(spectrum)


def _inverse_short_time(
    z: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> object:
    if n_fft > MOST_POINTS:
        return NotImplemented
    hop = hop_length or n_fft // 4
    window = _centred(torch.ones(win_length or n_fft) if window is None else window, n_fft)
    norm = "ortho" if normalized else None

    def inverse(spectra: Tensor) -> Tensor:
        transform = torch.fft.ifft if return_complex else torch.fft.irfft
        result: Tensor = transform(spectra, n_fft, norm=norm) * window
        return result

    count, start = z.shape[-1], n_fft // 2 if center else 0
    end = start + length if length else n_fft + hop * (count - 1) - start
    waves = _overlapped(_along_last_axis(inverse, z.transpose(-2, -1)), hop)[..., start:end]
    envelope = _overlapped(window.square().expand(count, -1), hop)[start:end]
    return resized(waves * envelope.reciprocal(), end - start)


def _overlapped(framed: Tensor, step: int) -> Tensor:
    """The sum of frames that lie `step` apart."""
    count, size = framed.shape[-2:]
    overlaps = math.ceil(size / step)
    rows = [
        F.pad(resized(framed[..., i * step : (i + 1) * step], step), (0, 0, i, overlaps - 1 - i))
        for i in range(overlaps)
    ]
    return resized(sum(rows[1:], rows[0]).flatten(-2), size + step * (count - 1))


def _centred(window: Tensor, length: int) -> Tensor:
    before = (length - len(window)) // 2
    return F.pad(window, (before, length - len(window) - before))


_fft = torch.fft
RULES: Rules = {
    aten.stft.default: _short_time,
    aten.istft.default: _inverse_short_time,
    aten._fft_r2c.default: lambda x, dim, scaling, is_halved: _decomposed(
        _fft.rfft if is_halved else _fft.fft, x, dim, scaling
    ),
    aten._fft_c2c.default: lambda z, dim, scaling, forward: _decomposed(
        _fft.fft if forward else _fft.ifft, z, dim, scaling
    ),
    aten._fft_c2r.default: lambda z, dim, scaling, size: _decomposed(
        _fft.irfft, z, dim, scaling, [-1] * (len(dim) - 1) + [size]
    ),
    aten.fft_fft.default: partial(_along_one_axis, _fft.fft),
    aten.fft_ifft.default: partial(_along_one_axis, _fft.ifft),
    aten.fft_rfft.default: partial(_along_one_axis, _fft.rfft),
    aten.fft_irfft.default: partial(_along_one_axis, _fft.irfft),
    aten.fft_fft2.default: partial(_along_axes, _fft.fft, _fft.fft, (-2, -1)),
    aten.fft_ifft2.default: partial(_along_axes, _fft.ifft, _fft.ifft, (-2, -1)),
    aten.fft_rfft2.default: partial(_along_axes, _fft.rfft, _fft.fft, (-2, -1)),
    aten.fft_irfft2.default: partial(_along_axes, _fft.irfft, _fft.ifft, (-2, -1)),
    aten.fft_fftn.default: partial(_along_axes, _fft.fft, _fft.fft, None),
    aten.fft_ifftn.default: partial(_along_axes, _fft.ifft, _fft.ifft, None),
    aten.fft_rfftn.default: partial(_along_axes, _fft.rfft, _fft.fft, None),
    aten.fft_irfftn.default: partial(_along_axes, _fft.irfft, _fft.ifft, None),
}
