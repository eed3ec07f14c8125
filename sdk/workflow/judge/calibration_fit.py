"""Notices calibration data that cannot give good ranges, or is unlike what the model is run on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from armsdk.program.plan import Array, Sample

MORE_SAMPLES = "Give 64 or more real samples as `calibration` or with --calibration."

_MOST_SAMPLES, _MOST_VALUES = 256, 1 << 24
_FEW = 8
_ALIKE = 1 / 50  # Of the spread within a sample.
_OUTSIDE = 0.05
_NARROWER = 8
_FAR = 2  # Whole ranges beyond an end.
_MOST_COLUMNS = 256


@dataclass(frozen=True)
class Mismatch:
    """How inputs differ from the calibration samples."""

    sign: str
    is_gross: bool  # The calibration samples then say nothing of what these inputs should give.


@dataclass(frozen=True)
class InputRanges:
    """The lowest and highest calibration value at each position of each float input."""

    ends: dict[int, tuple[Array, Array]]
    count: int

    @classmethod
    def of(cls, calibration: Sequence[Sample]) -> Self:
        ports = [i for i, x in enumerate(calibration[0]) if x.dtype.kind == "f" and x.size]
        stacks = ((port, _stacked(calibration, port)) for port in ports)
        return cls({port: (x.min(0), x.max(0)) for port, x in stacks}, len(calibration))

    def mismatch(self, inputs: Sequence[Sample]) -> Mismatch | None:
        found = [x for port in self.ends if inputs for x in self._mismatches(port, inputs)]
        return max(found, key=lambda mismatch: mismatch.is_gross, default=None)

    def _mismatches(self, port: int, inputs: Sequence[Sample]) -> Iterator[Mismatch]:
        (lows, highs), given = self.ends[port], _stacked(inputs, port)
        low, high = float(lows.min()), float(highs.max())
        excess = np.abs(given - given.clip(low, high))
        if (outside := np.mean(excess > (high - low) / 16)) > _OUTSIDE:
            yield Mismatch(
                f"{outside:.0%} of the values of input_{port} lie outside the calibrated range: "
                f"they reach from {given.min():.3g} to {given.max():.3g}, and the calibration "
                f"samples from {low:.3g} to {high:.3g}",
                is_gross=bool(excess.mean() > _FAR * (high - low)),
            )
        elif len(given) >= _FEW and 0 < np.ptp(given) * _NARROWER < high - low:
            yield Mismatch(
                f"input_{port} spans {np.ptp(given):.3g}, far less than the calibrated range of "
                f"{high - low:.3g}",
                is_gross=True,
            )
        elif lows.size <= _MOST_COLUMNS and self.count >= 2 * _FEW:
            is_far = np.abs(given - given.clip(lows, highs)) > _FAR * (highs - lows)
            for position in np.argwhere((is_far.mean(0) > 0.5) & (highs > lows))[:1].tolist():
                yield Mismatch(f"input_{port}{position} lies outside its calibrated range", False)


def what_it_lacks(calibration: Sequence[Sample]) -> str | None:
    """What the model was calibrated on, if that is no data to ship with."""
    if len(calibration) == 1:
        return "one example alone"
    first = calibration[0]
    is_repeated = all(all(map(np.array_equal, first, sample)) for sample in calibration)
    is_flat = sum(x.size for x in first) >= _FEW and all(
        not x.size or x.min() == x.max() for sample in calibration for x in sample
    )
    return "constant data" if is_repeated or is_flat else None


def are_nearly_alike(calibration: Sequence[Sample]) -> bool:
    if any(x.dtype.kind != "f" or not x.size for x in calibration[0]):
        return False
    stacks = (_stacked(calibration, port) for port in range(len(calibration[0])))
    # Raw sensor columns differ far more from each other than from sample to sample.
    return all(x[0].size > _MOST_COLUMNS and x.std(0).mean() < _ALIKE * x.std() for x in stacks)


def _stacked(samples: Sequence[Sample], port: int) -> Array:
    most = max(_FEW, min(_MOST_SAMPLES, _MOST_VALUES // samples[0][port].size))
    chosen = samples[:: -(-len(samples) // most)]
    stacked = np.stack([sample[port] for sample in chosen]).astype(np.float64)
    return np.nan_to_num(stacked, posinf=0, neginf=0)
