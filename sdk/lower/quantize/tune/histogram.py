"""The noise that a range would cause at the outputs, from one tensor's values and gradients."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph.kinds import is_table
from armsdk.lower.quantize.range_choice import rounding_noise
from armsdk.lower.quantize.tune.extents import finite
from armsdk.lower.quantize.tune.plan import Grid
from armsdk.lower.quantize.tune.simulation import (
    function_of,
    interpolate,
)

# Bins on each side of zero. Their centres go by squares, so outliers leave the rest resolved.
_BINS = 256
_CENTRES = (torch.arange(_BINS + 1.0).double() / _BINS).square()
# A gradient speaks only of small errors, so every value counts for this share of the average.
_LEAST_WEIGHT = 0.05
_WEIGHT_WITHOUT_GRADIENT = 2.0**-80
_TAIL_SHARE = 6  # The peaks of one sample in so many show how the tail falls off.
_TAIL_POINTS = torch.arange(0.25, 8, 0.5).double()
_TAIL_REACH = 0.7  # A full tail guards against samples that are too rare to matter.


@dataclass
class NoiseHistogram:
    """The values of one tensor. Those below zero come first, by their distance from it."""

    peaks: Tensor  # [samples, 2]
    reader: Node | None  # A function that alone reads them. Errors are taken after it.
    # The sums of the squared gradients, as [2, bins], and of the gradients, as [samples, 2, bins].
    squares: Tensor = field(default_factory=lambda: torch.zeros(2, _BINS + 1).double())
    sums: list[Tensor] = field(default_factory=list)

    def add(self, value: Tensor, gradient: Tensor) -> None:
        order = [0, *sorted(range(1, value.dim()), key=value.stride, reverse=True)]  # As stored.
        value, gradient = (x.permute(order).reshape(len(x), -1) for x in (value, gradient))
        peak = float(self.peaks.max()) or 1.0
        # The root of zero takes a slow path.
        bins = value.abs().mul_(_BINS**2 / peak).clamp_(2**-10, _BINS**2).sqrt_().copysign_(value)
        bins = bins.add_(_BINS + 0.5).long()

        def summed(weights: Tensor) -> Tensor:
            sums = torch.zeros(len(value), 2 * _BINS + 1).scatter_add_(1, bins, weights).double()
            sides = torch.stack([sums[:, : _BINS + 1].flip(1), sums[:, _BINS:]], 1)
            sides[:, 0, 0] = 0
            return sides

        squares = gradient.square()
        least = _LEAST_WEIGHT * float(squares.mean()) or _WEIGHT_WITHOUT_GRADIENT
        self.squares += summed(squares.add_(least)).sum(0)
        self.sums.append(summed(gradient))

    @property
    def centres(self) -> Tensor:
        return torch.stack([-_CENTRES, _CENTRES]) * self.peaks.max()

    def error(self, actual: Tensor, exact: Tensor) -> Tensor:
        function = function_of(self.reader) if self.reader else torch.positive
        return finite(function(actual) - function(exact))

    def clipping_noise(self, side: int, ends: Tensor) -> Tensor:
        return self.seen_clipping(side, ends) + self._unseen_clipping(side, ends)

    def seen_clipping(self, side: int, ends: Tensor) -> Tensor:
        """Errors within a sample may add up, as they do in an average."""
        errors = self._clipping_errors(self.centres[side], side, ends)
        added_up = (errors @ torch.cat(self.sums)[:, side].T).square().sum(1)
        return added_up.maximum(errors.square() @ self.squares[side])

    def _unseen_clipping(self, side: int, ends: Tensor) -> Tensor:
        """Headroom: one more sample beyond the furthest, on an exponential tail like the peaks'."""
        sums, squares = torch.cat(self.sums)[:, side], self.squares[side]
        peaks = self.peaks[:, side].sort(descending=True).values
        count = min(len(peaks) - 1, max(3, len(peaks) // _TAIL_SHARE))
        excess = (peaks[:count] - peaks[count]).mean() if count else peaks[0] / 8
        points = peaks[0] + excess * _TAIL_REACH * _TAIL_POINTS
        in_tail = self.centres[side].abs() >= peaks[count] * (1 - 1 / _BINS)
        in_tail[0] = False
        weight = squares[in_tail].sum().maximum(sums[:, in_tail].sum(1).square().sum())
        errors = self._clipping_errors(points * (2 * side - 1), side, ends)
        return errors.square() @ (-_TAIL_POINTS).softmax(0) * weight / max(count, 1)

    def _clipping_errors(self, values: Tensor, side: int, ends: Tensor) -> Tensor:
        return self.error(values.abs().minimum(ends[:, None]) * (2 * side - 1), values)

    def rounding_noise(self, steps: Tensor) -> Tensor:
        centres = self.centres
        slopes = finite(self.error(centres * 1.001, centres) / (centres * 0.001))
        weights = (self.squares * slopes.square()).sum(0)
        return rounding_noise(centres[1].square(), weights, steps)

    def table_noise(self, grids: list[Grid]) -> Tensor:
        if not self.reader or not is_table(self.reader):
            return torch.zeros(len(grids))
        function, is_seen = function_of(self.reader), self.squares > 0
        exact = finite(function(self.centres[is_seen]))
        distances = torch.tensor([[grid.knot_distance] for grid in grids])
        table = interpolate(function, self.centres[is_seen], distances, float(exact.abs().max()))
        return (table - exact).square() @ self.squares[is_seen]
