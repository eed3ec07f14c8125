"""A layer as a matrix product: each row holds the inputs of one position of its result."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.quantize.tune.network import EXACT, TunedLayer

_ROWS_FOR_AN_INPUT = 32
_FEWEST_ROWS, _MOST_ROWS = 1 << 11, 1 << 14
_MOST_VALUES = 1 << 24


@dataclass(frozen=True)
class Rows:
    inputs: Tensor  # [groups, rows, inputs of a group]
    results: Tensor  # [groups, rows, outputs of a group]


def sample_rows(layer: TunedLayer, source: Tensor, result: Tensor) -> Rows:
    """A fixed choice among the positions of all samples."""
    _, inputs, *kernel = layer.weight.meta[EXACT].shape
    groups, width = named_arguments(layer.node).get("groups", 1), inputs * math.prod(kernel)
    source, result = (x.reshape(-1, *x.shape[layer.channel_axis :]) for x in (source, result))
    count = min(max(_ROWS_FOR_AN_INPUT * width, _FEWEST_ROWS), _MOST_ROWS)
    count = min(count, _MOST_VALUES // (groups * width) + 1)
    random = torch.Generator().manual_seed(0)
    chosen = torch.randperm(result[:, 0].numel(), generator=random)[:count].sort().values

    # Windows over the positions' own numbers, from 1, show what each reads. 0 is padding.
    numbers = torch.arange(1, source[:, :1].numel() + 1).view(source[:, :1].shape)
    windows = _windows(layer, numbers, kernel) if kernel else numbers
    read = windows.reshape(-1, math.prod(kernel))[chosen]
    values = _by_position(source, (read - 1).clamp(min=0)) * (read > 0)[..., None]
    values = values.view(len(chosen), -1, groups, inputs).permute(2, 0, 3, 1)
    results = _by_position(result, chosen).view(len(chosen), groups, -1).transpose(0, 1)
    return Rows(values.reshape(groups, len(chosen), width).contiguous(), results.contiguous())


def _by_position(values: Tensor, positions: Tensor) -> Tensor:
    rows = values.movedim(1, -1).flatten(0, -2).index_select(0, positions.flatten())
    return rows.view(*positions.shape, -1)


def _windows(layer: TunedLayer, source: Tensor, kernel: list[int]) -> Tensor:
    """A view of the shape [samples, channels, *positions, *kernel]."""
    given, rank = named_arguments(layer.node), len(kernel)
    strides, dilations = (_each(given[name], rank) for name in ("stride", "dilation"))
    spans = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    if given["padding"] == "same":
        padding = [(span // 2, span - span // 2) for span in spans]
    else:
        padding = [
            (n, n) for n in _each(0 if given["padding"] == "valid" else given["padding"], rank)
        ]
    if any(map(any, padding)):
        source = torch.nn.functional.pad(source, [n for pair in reversed(padding) for n in pair])
    for axis, (span, stride, dilation) in enumerate(zip(spans, strides, dilations, strict=True)):
        source = source.unfold(2 + axis, span + 1, stride)[..., ::dilation]
    return source


def _each(value: int | list[int], rank: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * (rank // len(values))
