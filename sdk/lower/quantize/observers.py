"""How the range of an activation is chosen from calibration data."""

import statistics
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from armsdk.lower.graph.internals import MinMaxObserver
from armsdk.lower.quantize.range_choice import ENDS, least_noisy_range, rounding_noise

_STRIDE = 8
_TAIL_REACH = 2.0
# An int16 table interpolates towards a knot just outside the data, which must not saturate.
_LEAST_HEADROOM = 1 + 1 / 32
_MOST_HEADROOM = 2.0
_SCALE_OF_ZEROS = 2**-12
# The first bits of a float32 number its bin: the sign, the exponent and 32 steps of an octave.
_DROPPED_BITS = 18
_BINS = 1 << (31 - _DROPPED_BITS)  # On each side of zero.


class Int8Observer(MinMaxObserver):
    """The range that trades clipping against rounding best, for the values that were seen."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._counts = np.zeros(2 * _BINS, np.float32)
        self._peaks = [0.0, 0.0]  # The distances below and above zero.
        self._parameters_found: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        values = x.float().numpy(force=True).ravel("K")
        peaks = -values.min(initial=0), values.max(initial=0)
        if not np.isfinite(peaks).all():
            self.forward(x[x.isfinite()])
            return x
        self._peaks = np.maximum(self._peaks, peaks).tolist()
        self._counts += np.bincount(values.view(np.uint32) >> _DROPPED_BITS, minlength=2 * _BINS)
        self._parameters_found = None
        return x

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        self._parameters_found = self._parameters_found or self._choose()
        return self._parameters_found

    def _choose(self) -> tuple[Tensor, Tensor]:
        counts = self._counts.reshape(2, _BINS)[::-1]
        bins = np.flatnonzero(counts.any(0) | (np.arange(_BINS) == 0)).astype(np.uint32)
        middles = (bins << _DROPPED_BITS | 1 << (_DROPPED_BITS - 1)).view(np.float32)
        peaks = torch.tensor(self._peaks, dtype=torch.float64)
        seen = _Seen(torch.tensor(middles).double(), torch.tensor(counts[:, bins]).double(), peaks)
        ends = least_noisy_range([seen], *(peaks[:, None] * ENDS[ENDS <= 1]))
        parameters: tuple[Tensor, Tensor] = self.parameters_for_range(*map(torch.tensor, ends))
        return parameters


@dataclass(frozen=True)
class _Seen:
    sizes: Tensor  # Rising distances from zero.
    counts: Tensor  # How often each was seen, below and above zero.
    peaks: Tensor

    def clipping_noise(self, side: int, ends: Tensor) -> Tensor:
        excess = (self.sizes.minimum(self.peaks[side]) - ends[:, None]).clamp(min=0)
        return excess.square() @ self.counts[side]

    def rounding_noise(self, steps: Tensor) -> Tensor:
        return rounding_noise(self.sizes.square(), self.counts.sum(0), steps)


class Int16Observer(MinMaxObserver):
    """The whole range that was seen, and more where the data has a tail.

    At 16 bits one clipped value outweighs the rounding of thousands, and a spare bit costs little.
    The peaks of interleaved parts of each tensor agree if its values are bounded, as a sigmoid's
    are. How far they scatter shows how far unseen data will reach.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._peaks: list[float] = []
        self._parameters_found: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        magnitudes = x.detach().flatten().abs().nan_to_num(posinf=0)
        rows = torch.nn.functional.pad(magnitudes, (0, _STRIDE - len(magnitudes) % _STRIDE))
        self._peaks += rows.view(-1, _STRIDE).amax(0)[: len(magnitudes)].tolist()
        self._parameters_found = None
        return x

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        self._parameters_found = self._parameters_found or self._choose()
        return self._parameters_found

    def _choose(self) -> tuple[Tensor, Tensor]:
        peak = max(self._peaks, default=0)
        if peak:
            tail = _TAIL_REACH * (peak - statistics.median(self._peaks))
            bound = torch.tensor(min(peak * _LEAST_HEADROOM + tail, peak * _MOST_HEADROOM))
        else:
            # The least scale would make the rescale into this tensor overflow.
            bound = torch.tensor(_SCALE_OF_ZEROS * self.quant_max)
        parameters: tuple[Tensor, Tensor] = self.parameters_for_range(-bound, bound)
        return parameters
