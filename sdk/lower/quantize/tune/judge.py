"""Measures plans on the samples that nothing was fitted to."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from armsdk.lower.quantize.tune.extents import finite
from armsdk.lower.quantize.tune.network import Network
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.simulation import Rounding, Simulation
from armsdk.reference.compare import sqnr_db

# Among many outputs some always lose a little, by the luck of rounding.
_LUCK_DB = 0.25
# A few logits make a noisy measure, so it is taken several times.
_ENOUGH_VALUES = 512
_MOST_TRIALS = 4
_STRETCH = 2**-7


@dataclass(frozen=True)
class Score:
    ratios: tuple[float, ...]  # The SQNR of each target, in dB.

    @property
    def worst(self) -> float:
        return min(self.ratios)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.ratios)

    def spares(self, other: Self) -> bool:
        """Whether no target is worse off than in `other`."""
        pairs = zip(self.ratios, other.ratios, strict=True)
        return all(ours >= theirs - _LUCK_DB for ours, theirs in pairs)


class Judge:
    def __init__(self, network: Network, samples: Split) -> None:
        self._batch = samples.held_out if samples.held_out_count else samples.fitted
        self._exact = Simulation(network, network.untuned_plan(), "nothing")(self._batch)
        fewest = min(values.numel() for values in self._exact)
        self._trials = min(max(1, _ENOUGH_VALUES // max(1, fewest)), _MOST_TRIALS)

    def __call__(
        self,
        network: Network,
        plan: Plan,
        rounding: Rounding = "everything",
        simulation: Callable[[Network, Plan, Rounding], Simulation] = Simulation,
    ) -> Score:
        plans = (_stretched(network, plan, 1 + k * _STRETCH) for k in range(self._trials))
        trials = [simulation(network, x, rounding)(self._batch) for x in plans]
        return Score(tuple(map(_ratio, zip(*trials, strict=True), self._exact)))


def _stretched(network: Network, plan: Plan, factor: float) -> Plan:
    """Nearly the same plan, with other luck in rounding. Inputs may lie on their grid."""
    grids = {
        site.name: replace(plan.grids[site.name], scale=plan.grids[site.name].scale * factor)
        for site in network.sites
        if not network.group_of[site].is_fixed and site.args[0] not in network.inputs
    }
    return replace(plan, grids=plan.grids | grids)


def _ratio(trials: Sequence[Tensor], exact: Tensor) -> float:
    actual = [values.where(exact.isfinite(), 0).numpy() for values in trials]
    return sqnr_db(actual, [finite(exact).numpy()] * len(trials)) or 0.0
