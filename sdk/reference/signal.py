"""Finds the outputs, and the slices of them, whose signal quantization has lost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from armsdk.program.plan import Array
from armsdk.reference.compare import MAX_SQNR_DB, sqnr_db

LOW_SQNR_DB = 10.0
FEW_LEVELS = 4

# A part that barely moves round a large value has few levels, and is right all the same.
_FEW_LEVELS_MATTER_BELOW_DB = 30.0
# Fewer float values than this may lie near zero, or near each other, by chance.
_FEWEST_VALUES = 16
# A rectified channel that is nearly always off has next to no signal to lose.
_MOST_EQUAL_SHARE = 0.75
_MOST_NAMED_RANGES = 3


@dataclass(frozen=True)
class Part:
    """An output, or slices of one. The figures are those of its worst slice."""

    name: str
    sqnr_db: float
    levels: int  # The distinct values that it takes.
    is_whole: bool = False


class Signal:
    """One output over all samples, in integers and in float."""

    def __init__(self, name: str, actual: Sequence[Array], exact: Sequence[Array]) -> None:
        self.name = name
        self._actual, self._exact = np.stack(actual), np.stack(exact)
        self.sqnr_db = sqnr_db(actual, exact)
        self._slices = dict(self._measure_slices())

    def lost_part(self) -> Part | None:
        """The output if it has lost its signal or has few levels left, or else such slices."""
        if self.sqnr_db is None:
            return None
        if self.sqnr_db < LOW_SQNR_DB or self._is_lost(self._actual, self._exact, self.sqnr_db):
            return Part(self.name, self.sqnr_db, len(np.unique(self._actual)), is_whole=True)
        parts = []
        for axis, ratios in self._slices.items():
            suspects = np.flatnonzero(ratios < _FEW_LEVELS_MATTER_BELOW_DB)
            lost = [i for i in suspects if self._is_lost(*self._slice(axis, i), ratios[i])]
            parts += [self._part(axis, lost)] if lost else []
        return min(parts, key=lambda part: part.sqnr_db, default=None)

    def worst_part(self, below_db: float = MAX_SQNR_DB) -> Part | None:
        """The slices under `below_db` along the axis that has the worst of them."""
        parts = [
            self._part(axis, np.flatnonzero(ratios < below_db).tolist())
            for axis, ratios in self._slices.items()
            if ratios.min() < below_db
        ]
        if self.sqnr_db is not None and self.sqnr_db < below_db:
            levels = len(np.unique(self._actual))
            parts.append(Part(self.name, self.sqnr_db, levels, is_whole=True))
        return min(parts, key=lambda part: part.sqnr_db, default=None)

    @property
    def has_lone_values(self) -> bool:
        """Whether its slices are single numbers, which cannot be told from constants."""
        return self._exact.size > 1 and self._exact.size == max(self._exact.shape[1:], default=0)

    def _measure_slices(self) -> Iterator[tuple[int, Array]]:
        """For each axis, the ratio of each slice. Constant slices count as exact."""
        if self._exact.dtype.kind != "f" or self.sqnr_db is None or not self._exact.size:
            return
        wide = self._exact.astype(np.float64)
        signal, noise = np.square(wide), np.nan_to_num(np.square(wide - self._actual), nan=np.inf)
        for axis in range(1, wide.ndim):
            if wide.shape[axis] > 1 and not self._is_distribution(axis):
                others = tuple(other for other in range(wide.ndim) if other != axis)
                with np.errstate(all="ignore"):
                    ratios = 10 * np.log10(signal.sum(others) / noise.sum(others))
                varies = wide.max(others) > wide.min(others)
                yield axis, np.where(varies, ratios, np.inf).clip(-MAX_SQNR_DB, MAX_SQNR_DB)

    def _is_distribution(self, axis: int) -> bool:
        """One-hot rows and probabilities: a class that is never likely is rightly zero."""
        exact = self._exact
        is_long = exact.shape[axis] > 1
        return bool(is_long and exact.min() >= 0 and np.allclose(exact.sum(axis), 1, atol=1e-3))

    def _is_lost(self, actual: Array, exact: Array, ratio: float) -> bool:
        if ratio >= _FEW_LEVELS_MATTER_BELOW_DB or exact.dtype.kind != "f":
            return False
        if exact.size < _FEWEST_VALUES:
            return False
        counts = np.unique(exact, return_counts=True)[1]
        if len(counts) < _FEWEST_VALUES or counts.max() > _MOST_EQUAL_SHARE * exact.size:
            return False
        if ratio >= LOW_SQNR_DB and len(np.unique(actual)) > FEW_LEVELS:
            return False
        return not any(map(self._is_distribution, range(1, self._exact.ndim)))

    def _slice(self, axis: int, index: int) -> tuple[Array, Array]:
        return self._actual.take(index, axis), self._exact.take(index, axis)

    def _part(self, axis: int, indices: list[int]) -> Part:
        ratios = self._slices[axis]
        worst = min(indices, key=ratios.__getitem__)
        runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        spans = [f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else f"{run[0]}" for run in runs]
        names = [f"{self.name}[{':, ' * (axis - 1)}{span}]" for span in spans]
        name = ", ".join(names[:_MOST_NAMED_RANGES])
        if unnamed := sum(map(len, runs[_MOST_NAMED_RANGES:])):
            name += f" and {unnamed} more"
        return Part(name, float(ratios[worst]), len(np.unique(self._slice(axis, worst)[0])))
