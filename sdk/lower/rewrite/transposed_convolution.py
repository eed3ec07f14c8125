"""Transposed convolution of any stride, as a plain convolution and a pixel shuffle.

With stride s, output position m*s + r only meets the kernel's taps r, r + s, r + 2s...
So each phase r is a small convolution of the input, and no inserted zero is ever multiplied.
"""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from armsdk.lower.rewrite.convolution import pair, without_dilation
from armsdk.lower.rewrite.engine import Rules

aten = torch.ops.aten

_U55_STRIDES = ((1, 1), (2, 2))


def rules(u55: bool) -> Rules:
    return {
        aten.conv_transpose1d.default: _in_two_dimensions,
        aten.conv_transpose2d.input: partial(_where_needed, u55),
    }


def _in_two_dimensions(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
    dilation: Sequence[int] = (1,),
) -> Tensor:
    geometry = (1, *stride), (0, *padding), (0, *output_padding), groups, (1, *dilation)
    return F.conv_transpose2d(x.unsqueeze(-2), weight.unsqueeze(-2), bias, *geometry).squeeze(-2)


def _where_needed(
    u55: bool,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
    dilation: Sequence[int] = (1,),
) -> object:
    stride, padding, dilation = pair(stride), pair(padding), pair(dilation)
    is_native = (
        x.dim() == 4
        and groups == 1
        and dilation == (1, 1)
        and all(pad < size for pad, size in zip(padding, weight.shape[2:], strict=True))
        and (stride in _U55_STRIDES or not u55)
    )
    if is_native:
        return NotImplemented
    batched = x if x.dim() == 4 else x.unsqueeze(0)
    weight = without_dilation(weight, dilation)
    result = _by_phases(batched, weight, bias, stride, padding, pair(output_padding), groups)
    return result if x.dim() == 4 else result.squeeze(0)


class _Axis:
    """The geometry of one spatial axis."""

    def __init__(self, size: int, kernel: int, stride: int, padding: int, extra: int) -> None:
        self.stride = stride
        self.taps = -(-(kernel + max(extra - padding, 0)) // stride)
        self.missing_taps = self.taps * stride - kernel
        length = (size - 1) * stride + kernel - 2 * padding + extra
        # Positions that would be cropped from both ends need not be computed.
        after = (size + self.taps - 1) * stride - padding - length
        skipped = min(padding // stride, after // stride, self.taps - 1)
        self.padding = self.taps - 1 - skipped
        start = padding - skipped * stride
        self.crop = slice(start, start + length)


def _by_phases(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    rows, columns = map(_Axis, x.shape[2:], weight.shape[2:], stride, padding, output_padding)
    kernels = _phase_kernels(weight, rows, columns, groups)
    convolve = partial(F.conv2d, x, padding=(rows.padding, columns.padding), groups=groups)
    if groups == 1:
        phases = convolve(
            kernels.flatten(0, 1), None if bias is None else bias.repeat(len(kernels))
        )
    else:
        phases = torch.cat([convolve(kernels[i], bias) for i in range(len(kernels))], dim=1)

    # Channels-last, as the NPU holds them, the shuffle is a single transpose of long runs.
    batch, _, height, width = phases.shape
    mixed = phases.permute(0, 2, 3, 1).reshape(batch * height, width, rows.stride, -1)
    image = mixed.permute(0, 2, 1, 3).reshape(batch, height * rows.stride, -1, kernels.shape[1])
    return image[:, rows.crop, columns.crop].permute(0, 3, 1, 2)


def _phase_kernels(weight: Tensor, rows: _Axis, columns: _Axis, groups: int) -> Tensor:
    """Shaped (phases, output channels, input channels of a group, row taps, column taps)."""
    padded = F.pad(weight, (0, columns.missing_taps, 0, rows.missing_taps))
    inputs, outputs = weight.shape[0] // groups, weight.shape[1]
    split = padded.reshape(
        groups, inputs, outputs, rows.taps, rows.stride, columns.taps, columns.stride
    )
    ordered = split.permute(4, 6, 0, 2, 1, 3, 5).flip(5, 6)
    return ordered.reshape(-1, groups * outputs, inputs, rows.taps, columns.taps)
