"""Measures how much of an output's signal quantization has kept, and finds what it has ruined.

Signal is variation: an offset is none. docs/checks.md gives the same rules to users.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armsdk.program.plan import Array
from armsdk.reference.baseline import FEWEST_SAMPLES, Baseline
from armsdk.reference.compare import MAX_SQNR_DB
from armsdk.reference.outliers import are_far, distances, fills

RUINED_DB = 10.0
FEW_LEVELS = 4

_FEW_LEVELS_DB = 5.0  # Added to the limit where so few levels are left.
_FEWEST_VALUES = 8  # Fewer may lie near each other by chance, and have no mean to speak of.
_STEADY_VALUES = 16  # The error of fewer may be large by chance.
# A rectified channel that is nearly always off has next to no signal to lose.
_MOST_EQUAL_SHARE = 0.75
_NEAR_DEAD_ONE_IN = 8
_FLOOR_OF_FEW_LEVELS = 0.1
_MOST_FLOOR_OVER_OWN = 100
_SCORE_RESOLUTION = 1 / 32  # Of the highest score. A class that is never likely is rightly zero.
_LIVE_SCORE = 0.25
_ABOVE_FLOAT_NOISE = 16
_FEWEST_WRONG_ANSWERS = 4
_FILL_SLACK = 1 / 8
_MOST_NAMED_RANGES = 3


@dataclass(frozen=True)
class Part:
    """An output, or slices of one. The figures are those of its worst slice."""

    name: str
    sqnr_db: float
    levels: int  # The distinct values that it takes.
    is_whole: bool = False


@dataclass(frozen=True)
class _Powers:
    """Mean squares, for each index along the axes that were kept."""

    own: Array  # The signal in these samples.
    usual: Array  # The same, or that of the calibration samples if it is more.
    noise: Array
    count: Array


class Signal:
    """One output over all samples. Left out are NaN and infinity in float, and masks' fills."""

    def __init__(
        self,
        name: str,
        actual: Sequence[Array],
        exact: Sequence[Array],
        baseline: Baseline | None = None,
    ) -> None:
        self.name = name
        self._baseline = baseline
        self._is_real = exact[0].dtype.kind == "f"
        self._actual, wide = np.stack(actual), np.stack(exact).astype(np.float64)
        is_finite = np.isfinite(wide)
        # How many samples hold NaN or infinity in float.
        self.unknown_samples = int((~is_finite).reshape(len(wide), -1).any(1).sum())
        wide = np.where(is_finite, wide, 0)
        errors = wide - self._actual
        is_fill = fills(wide) & self._is_real
        # A fill that the device has lost counts as error, and still not as signal.
        self._is_known = is_finite & ~(is_fill & (np.abs(errors) < _FILL_SLACK * np.abs(wide)))
        self._exact = np.where(is_fill, 0, wide)
        if is_fill.any():
            # A computed mask flips near its threshold. However deep it is, one flip for ten
            # fills then costs as much as ruin.
            most = wide[is_finite & ~is_fill].std() / np.sqrt(is_fill.mean())
            errors = errors.clip(-most, most)
        errors = np.where(self._is_known, errors, 0)
        self._noise = np.square(np.nan_to_num(errors, nan=1e100, posinf=1e100, neginf=1e100))
        self._whole = self._powers(())

    @property
    def sqnr_db(self) -> float | None:
        """None if no float value is finite."""
        if self._exact.size and not self._is_known.any():
            return None
        return float(_decibels(self._whole.own, self._whole.noise))

    @property
    def usual_power(self) -> float:
        """The signal that the default limits go by. Zero if there is none to lose."""
        return float(self._to_lose(self._whole.usual, self._floor))

    @property
    def usual_db(self) -> float:
        return float(self._judged(self._whole.usual, self._whole.noise, self._floor))

    def lost_part(self, below_db: float = RUINED_DB, *, whole_too: bool = True) -> Part | None:
        """The output if it has lost its signal, or else such slices of it."""
        if not self._is_known.any():
            return None
        if not self._is_real:
            return self._as_part(self.sqnr_db) if whole_too and self._is_guesswork() else None
        whole = self.usual_db + _luck_db(self._whole.count)
        if whole_too and _is_lost(whole, below_db, self._actual, self._exact):
            return self._as_part(self.sqnr_db)
        parts = list(self._lost_slices(below_db))
        if whole_too and not parts and (ratio := self._between_samples_db()) < below_db:
            return self._as_part(ratio)
        if not parts and (ordinary := self._without_far_samples()):
            return ordinary.lost_part(below_db, whole_too=whole_too)
        return min(parts, key=lambda part: part.sqnr_db, default=None)

    def worst_part(self, below_db: float = MAX_SQNR_DB) -> Part | None:
        """The slices under `below_db` along the axis that has the worst of them."""
        parts = []
        for axis, powers in self._slices.items():
            ratios = np.where(self._varies(axis), _decibels(powers.own, powers.noise), np.inf)
            if ratios.min() < below_db:
                parts.append(self._part(axis, np.flatnonzero(ratios < below_db).tolist(), ratios))
        if self.sqnr_db is not None and self.sqnr_db < below_db:
            parts.append(self._as_part(self.sqnr_db))
        return min(parts, key=lambda part: part.sqnr_db, default=None)

    @property
    def has_lone_values(self) -> bool:
        """Whether its slices are single numbers, which cannot be told from constants."""
        return self._exact.size > 1 and self._exact.size == max(self._exact.shape[1:], default=0)

    def _without_far_samples(self) -> "Signal | None":
        is_far = are_far(distances(self._exact))
        if len(is_far) < _FEWEST_VALUES or not is_far.any():
            return None
        exact = np.where(self._is_known, self._exact, np.nan)
        return Signal(self.name, list(self._actual[~is_far]), list(exact[~is_far]), self._baseline)

    def _powers(self, kept: tuple[int, ...]) -> _Powers:
        others = tuple(axis for axis in range(self._exact.ndim) if axis not in kept)
        count = self._is_known.sum(others, keepdims=True)

        def mean(values: Array) -> Array:
            total = np.where(self._is_known, values, 0).sum(others, keepdims=True)
            return np.asarray(total / np.maximum(count, 1))

        centre, usual = mean(self._exact), np.zeros(count.shape)
        if (baseline := self._baseline) and baseline.count >= FEWEST_SAMPLES:
            usual_centre = mean(baseline.mean)
            usual = mean(baseline.variance + np.square(baseline.mean - usual_centre))
            centre = np.where(count < _FEWEST_VALUES, usual_centre, centre)
        else:
            centre = np.where(count < _FEWEST_VALUES, 0, centre)
        own = mean(np.square(self._exact - centre))
        usual = np.maximum(own, usual)
        own = np.where(count < _FEWEST_VALUES, usual, own)
        if not kept and not np.ptp(self._exact[self._is_known] if count else 0) and not usual:
            own = usual = mean(np.square(self._exact))  # A constant has only its value.
        return _Powers(*(x.squeeze(others) for x in (own, usual, mean(self._noise), count)))

    @cached_property
    def _slices(self) -> dict[int, _Powers]:
        if not self._is_real or not self._is_known.any():
            return {}
        axes = (axis for axis in range(1, self._exact.ndim) if self._exact.shape[axis] > 1)
        return {axis: self._powers((axis,)) for axis in axes if not self._is_distribution(axis)}

    @property
    def _floor(self) -> float:
        return self._baseline.floor if self._baseline else 0.0

    def _floor_of_parts(self, axis: int | None) -> Array:
        """A deep untrained network enlarges its rounding, but leaves its slices many levels.

        Other slices' offsets do not excuse one that is far smaller than they.
        """
        if not self._floor:
            return np.zeros(())
        others = tuple(other for other in range(self._exact.ndim) if other != axis)
        own = np.square(self._exact).mean(others)
        rows = np.moveaxis(self._actual, axis or 0, 0).reshape(own.size, -1)
        steps = np.count_nonzero(np.diff(np.sort(rows)), axis=1).reshape(own.shape)
        floor = self._floor * np.where(steps < FEW_LEVELS, _FLOOR_OF_FEW_LEVELS, 1)
        return np.asarray(np.minimum(floor, _MOST_FLOOR_OVER_OWN * own))

    def _judged(
        self, signal: Array, noise: Array, floor: float | Array, axis: int | None = None
    ) -> Array:
        power = self._to_lose(signal, floor, axis)
        return np.where(power > 0, _decibels(power, noise), MAX_SQNR_DB)

    def _to_lose(self, signal: Array, floor: float | Array, axis: int | None = None) -> Array:
        """What has no signal, or only float32's rounding, has none to lose."""
        peaks = self._score_peaks(axis)
        least = np.where(peaks >= 0, (_SCORE_RESOLUTION * peaks.max()) ** 2, 0)
        float_noise = self._baseline.float_noise if self._baseline else 0.0
        power = np.maximum(np.maximum(signal, floor), least)
        return np.where(signal > _ABOVE_FLOAT_NOISE * float_noise, power, 0)

    def _score_peaks(self, axis: int | None) -> Array:
        """The highest value of each slice that stays between 0 and 1, and -1 for the others."""
        others = tuple(other for other in range(self._exact.ndim) if other != axis)
        low, high = self._exact.min(others, initial=np.inf), self._exact.max(others, initial=0)
        is_score = (low >= 0) & (high <= 1)
        if self._baseline:
            usual_high = self._baseline.high[None].max(others, initial=0)
            is_usual = (self._baseline.low[None].min(others, initial=0) >= 0) & (usual_high <= 1)
            high = np.where(is_usual, np.maximum(high, usual_high), high)
        return np.where(is_score, high, -1)

    def _lost_slices(self, below_db: float) -> Iterator[Part]:
        """A few near-dead channels among many are no loss, but a detector's scores are."""
        for axis, powers in self._slices.items():
            ratios = self._judged(powers.usual, powers.noise, self._floor_of_parts(axis), axis)
            ratios += _luck_db(powers.count)
            lost = [
                index
                for index in np.flatnonzero(ratios < below_db + _FEW_LEVELS_DB).tolist()
                if _is_alive(self._slice(axis, index)[1])
                and _is_lost(ratios[index], below_db, *self._slice(axis, index))
            ]
            holds_scores = (self._score_peaks(axis)[lost] > _LIVE_SCORE) & (
                powers.own[lost] > (_SCORE_RESOLUTION * _LIVE_SCORE) ** 2
            )
            if len(lost) * _NEAR_DEAD_ONE_IN > len(ratios) or holds_scores.any():
                yield self._part(axis, lost, _decibels(powers.own, powers.noise))

    def _between_samples_db(self) -> float:
        """Of how the output changes from sample to sample, whatever pattern they all share."""
        powers = self._powers(tuple(range(1, self._exact.ndim)))
        ratio = self._judged(powers.usual.mean(), powers.noise.mean(), self._floor_of_parts(None))
        return float(ratio + _luck_db(self._whole.count))

    def _is_guesswork(self) -> bool:
        """Indices and truth values: whether they are nearer to the commonest answer's luck."""
        wrong, size = np.count_nonzero(self._noise), self._exact.size
        if self._baseline and self._baseline.is_trial:  # An untrained network has many near ties.
            chance = size
        else:
            chance = size - np.unique(self._exact, return_counts=True)[1].max()
        is_far = self.usual_db < RUINED_DB or (self.sqnr_db or 0) < RUINED_DB
        return bool(is_far and wrong >= _FEWEST_WRONG_ANSWERS and 2 * wrong > chance)

    def _is_distribution(self, axis: int) -> bool:
        """One-hot rows and probabilities."""
        totals = self._exact.sum(axis)[self._is_known.all(axis)]
        return bool(totals.size and self._exact.min() >= 0 and np.allclose(totals, 1, atol=1e-3))

    def _varies(self, axis: int) -> Array:
        others = tuple(other for other in range(self._exact.ndim) if other != axis)
        high = self._exact.max(others, initial=-np.inf, where=self._is_known)
        return np.asarray(high > self._exact.min(others, initial=np.inf, where=self._is_known))

    def _slice(self, axis: int, index: int) -> tuple[Array, Array]:
        is_known = self._is_known.take(index, axis)
        return self._actual.take(index, axis)[is_known], self._exact.take(index, axis)[is_known]

    def _as_part(self, ratio: float | None) -> Part:
        levels = len(np.unique(self._actual[self._is_known]))
        return Part(self.name, ratio or 0.0, levels, is_whole=True)

    def _part(self, axis: int, indices: list[int], ratios: Array) -> Part:
        worst = min(indices, key=ratios.__getitem__)
        runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
        spans = [f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else f"{run[0]}" for run in runs]
        names = [f"{self.name}[{':, ' * (axis - 1)}{span}]" for span in spans]
        name = ", ".join(names[:_MOST_NAMED_RANGES])
        if unnamed := sum(map(len, runs[_MOST_NAMED_RANGES:])):
            name += f" and {unnamed} more"
        return Part(name, float(ratios[worst]), len(np.unique(self._slice(axis, worst)[0])))


def _decibels(signal: Array, noise: Array) -> Array:
    with np.errstate(all="ignore"):
        ratios = np.where(noise > 0, 10 * np.log10(signal / noise), MAX_SQNR_DB)
    return np.asarray(ratios.clip(-MAX_SQNR_DB, MAX_SQNR_DB))


def _luck_db(count: Array) -> Array:
    return np.asarray(5 * np.log10(_STEADY_VALUES / np.clip(count, 1, _STEADY_VALUES)))


def _is_alive(exact: Array) -> bool:
    counts = np.unique(exact, return_counts=True)[1]
    return bool(len(counts) >= _FEWEST_VALUES and counts.max() <= _MOST_EQUAL_SHARE * exact.size)


def _is_lost(ratio: float | Array, below_db: float, actual: Array, exact: Array) -> bool:
    if ratio < below_db or ratio >= below_db + _FEW_LEVELS_DB:
        return bool(ratio < below_db)
    return len(np.unique(actual)) <= FEW_LEVELS and len(np.unique(exact)) >= _STEADY_VALUES
