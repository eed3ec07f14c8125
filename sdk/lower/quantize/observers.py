"""How the range of an activation is chosen from calibration data."""

import bisect
import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from armsdk.lower.graph.internals import HistogramObserver, MinMaxObserver

_STRIDE = 8
_TAIL_REACH = 2.0
# An int16 table interpolates towards a knot just outside the data, which must not saturate.
_LEAST_HEADROOM = 1 + 1 / 32
_MOST_HEADROOM = 2.0
_SCALE_OF_ZEROS = 2**-12
_TRIMMED_SHARE = 1e-5  # Of all values, in each step of the search.
# The error has distances cubed in float32. Once that overflows, most of the data would be clipped.
_WIDEST_SEARCH = 2.0**40


class Int8Observer(HistogramObserver):
    """Gives the ranges of torchao's histogram search, and finds them once and faster."""

    _parameters_found: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        self._parameters_found = None
        super().forward(x)
        return x

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        self._parameters_found = self._parameters_found or super().calculate_qparams()
        return self._parameters_found

    def best_range(self) -> tuple[Tensor, Tensor]:
        """Clip more and more, until the error of clipping outweighs the finer steps."""
        if self.max_val - self.min_val > _WIDEST_SEARCH:
            return self.min_val, self.max_val
        (first, last), least = (0, self.bins - 1), math.inf
        for bins in _narrowing_ranges(self.histogram):
            if (error := self.squared_error(*bins)) > least:
                break
            (first, last), least = bins, error
        width = (self.max_val - self.min_val) / self.bins
        return self.min_val + width * first, self.min_val + width * (last + 1)


def _narrowing_ranges(histogram: Tensor) -> Iterator[tuple[int, int]]:
    """First and last bins. Each step trims the tail whose next share of values frees more bins."""
    total, counts = float(histogram.sum()), histogram.cumsum(0).tolist()
    first, last, low, high = 0, len(counts) - 1, 0.0, 1.0
    while low < high and first < last:
        fewest = float(np.float32((low + _TRIMMED_SHARE) * total))
        most = float(np.float32((high - _TRIMMED_SHARE) * total))
        left = bisect.bisect_left(counts, fewest, first, last) - first
        right = last + 1 - bisect.bisect_right(counts, most, first + 1, last + 1)
        if left > right:
            first, low = first + left, low + _TRIMMED_SHARE
        else:
            last, high = last - right, high - _TRIMMED_SHARE
        if left or right:
            yield first, last


class Int16Observer(MinMaxObserver):
    """The whole range that was seen, and more where the data has a tail.

    At 16 bits one clipped value outweighs the rounding of thousands, and a spare bit costs little.
    The peaks of interleaved parts of each tensor agree if its values are bounded, as a sigmoid's
    are. How far they scatter shows how far unseen data will reach.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._peaks: list[float] = []

    def forward(self, x: Tensor) -> Tensor:
        magnitudes = x.detach().flatten().abs().nan_to_num(posinf=0)
        parts = range(min(_STRIDE, len(magnitudes)))
        self._peaks += [float(magnitudes[start::_STRIDE].max()) for start in parts]
        return x

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        peak = max(self._peaks, default=0)
        if peak:
            tail = _TAIL_REACH * (peak - statistics.median(self._peaks))
            bound = torch.tensor(min(peak * _LEAST_HEADROOM + tail, peak * _MOST_HEADROOM))
        else:
            # The least scale would make the rescale into this tensor overflow.
            bound = torch.tensor(_SCALE_OF_ZEROS * self.quant_max)
        parameters: tuple[Tensor, Tensor] = self.parameters_for_range(-bound, bound)
        return parameters
