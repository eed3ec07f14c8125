"""Measures plans on the samples that nothing was fitted to."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from armsdk.lower.quantize.tune.network import Network
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.simulation import Simulation, WhatIsRounded
from armsdk.program.plan import Sample
from armsdk.reference.baseline import measure_baselines
from armsdk.reference.compare import MAX_SQNR_DB
from armsdk.reference.signal import Signal

# Among many outputs some always lose a little, by the luck of rounding.
_LUCK_DB = 0.25
# A few logits make a noisy measure, so it is taken several times.
_ENOUGH_VALUES = 512
_MOST_TRIALS = 4
_STRETCH = 2**-7
_FEWEST_SHOWN = 16
_DOUBT_OF_ONE_VALUE_DB, _MOST_DOUBT_DB = 12, 2  # Two deviations of a measured power.


@dataclass(frozen=True)
class Score:
    ratios: tuple[float, ...]  # The SQNR of each target, in dB.
    values: Sequence[Tensor]  # Of the targets.

    @property
    def worst(self) -> float:
        return min(self.ratios)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.ratios)

    def beats(self, other: Self, doubt_db: float = 0) -> bool:
        return self.mean > other.mean - doubt_db

    def spares(self, other: Self, doubt_db: float = 0) -> bool:
        """Whether no target is worse off than in `other`."""
        pairs = zip(self.ratios, other.ratios, strict=True)
        return all(ours >= theirs - _LUCK_DB - doubt_db for ours, theirs in pairs)


class Scorer:
    """Judges on the last `count` samples, by the rules of the verdict.

    A ruined part shows only in enough samples, so for that fitted ones make up the number.
    With `also` it judges on that many as well, and the worse result counts.
    """

    def __init__(
        self, network: Network, samples: Split, count: int, *, is_trial: bool, also: int = 0
    ) -> None:
        self.count = min(count, samples.count)
        self._counts = (self.count, also) if also else (self.count,)
        shown = max(*self._counts, _FEWEST_SHOWN)
        self._batch = tuple(values[-shown:] for values in samples.both)
        self._exact = [values[-shown:] for values in samples.targets]

        def run(more: Sequence[Sample]) -> list[Sample]:
            batch = tuple(torch.from_numpy(np.stack(x)) for x in zip(*more, strict=True))
            return _by_sample(Simulation(network, network.untuned_plan(), "nothing")(batch))

        self._baselines = measure_baselines(
            _by_sample(samples.both), _by_sample(samples.targets), run, is_trial=is_trial
        )
        self._powers = [
            [signal.usual_power for signal in self._signals(self._exact, x)] for x in self._counts
        ]
        self.powers = self._powers[0]
        fewest = min(values[-count:].numel() for values in self._exact)
        self.has_few_values = fewest < _ENOUGH_VALUES
        self._trials = min(max(1, _ENOUGH_VALUES // max(1, fewest)), _MOST_TRIALS)
        self.doubt_db = min(_DOUBT_OF_ONE_VALUE_DB / math.sqrt(max(1, fewest)), _MOST_DOUBT_DB)

    def __call__(
        self, network: Network, plan: Plan, rounding: WhatIsRounded = "everything"
    ) -> Score:
        plans = (_stretched(network, plan, 1 + k * _STRETCH) for k in range(self._trials))
        trials = [Simulation(network, x, rounding)(self._batch) for x in plans]
        results = [torch.stack(x) for x in zip(*trials, strict=True)]
        ratios = [
            [_ratio(*x, count) for x in zip(results, self._exact, powers, strict=True)]
            for count, powers in zip(self._counts, self._powers, strict=True)
        ]
        return Score(tuple(map(min, zip(*ratios, strict=True))), trials[0])

    def signals(self, values: Sequence[Tensor]) -> list[Signal]:
        return [signal for count in self._counts for signal in self._signals(values, count)]

    def _signals(self, values: Sequence[Tensor], count: int) -> list[Signal]:
        last = slice(-max(count, _FEWEST_SHOWN), None)
        return [
            Signal("", list(x[last].numpy()), list(y[last].numpy()), usual)
            for x, y, usual in zip(values, self._exact, self._baselines, strict=True)
        ]


def _ratio(trials: Tensor, exact: Tensor, power: float, count: int) -> float:
    actual, exact = trials[:, -count:], exact[-count:]
    errors = (actual - exact)[:, exact.isfinite()].double()
    noise = float(errors.square().mean()) if errors.numel() else 0
    if not power or not noise:
        return MAX_SQNR_DB
    if not math.isfinite(noise):
        return -MAX_SQNR_DB
    return min(10 * math.log10(power / noise), MAX_SQNR_DB)


def _by_sample(batch: Sequence[Tensor]) -> list[Sample]:
    return [tuple(x[index, ...].numpy() for x in batch) for index in range(len(batch[0]))]


def _stretched(network: Network, plan: Plan, factor: float) -> Plan:
    """Nearly the same plan, with other luck in rounding. Inputs may lie on their grid."""
    grids = {
        site.name: replace(plan.grids[site.name], scale=plan.grids[site.name].scale * factor)
        for site in network.sites
        if not network.group_of[site].is_fixed and site.args[0] not in network.inputs
    }
    return replace(plan, grids=plan.grids | grids)
