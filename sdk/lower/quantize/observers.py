"""How the range of an activation is chosen from calibration data."""

import statistics
from typing import Any

import torch
from torch import Tensor
from torchao.quantization.pt2e import HistogramObserver, MinMaxObserver

_STRIDE = 8
_TAIL_REACH = 2.0
# An int16 table interpolates towards a knot just outside the data, which must not saturate.
_LEAST_HEADROOM = 1 + 1 / 32
_MOST_HEADROOM = 2.0
_SCALE_OF_ZEROS = 2**-12
# The stock search cubes distances in float32, and clips most of the data once that overflows.
_WIDEST_SEARCH = 2.0**40


class Int8Observer(HistogramObserver):  # type: ignore[misc]
    """The stock histogram search, run once however many nodes share the observer."""

    _parameters_found: tuple[Tensor, Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        self._parameters_found = None
        super().forward(x)
        return x

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        self._parameters_found = self._parameters_found or super().calculate_qparams()
        return self._parameters_found

    def _non_linear_param_search(self) -> tuple[Tensor, Tensor]:
        if self.max_val - self.min_val > _WIDEST_SEARCH:
            return self.min_val, self.max_val
        bounds: tuple[Tensor, Tensor] = super()._non_linear_param_search()
        return bounds


class Int16Observer(MinMaxObserver):  # type: ignore[misc]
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
        parameters: tuple[Tensor, Tensor] = self._calculate_qparams(-bound, bound)
        return parameters
