"""Divides the calibration samples into those that tuning fits to and those that judge it."""

from dataclasses import dataclass

import torch

from armsdk.lower.quantize.calibration import Samples
from armsdk.lower.quantize.tune.extents import measure_extents
from armsdk.lower.quantize.tune.network import Network
from armsdk.lower.quantize.tune.simulation import Batch

HELD_OUT_ONE_IN = 4
_MOST_SURVEYED, _MOST_SAMPLES = 2048, 512
_LEAST_LIMIT = 16
# Fitting a layer holds a few tensors of all samples at once, and every step visits all tensors.
_MOST_VALUES_OF_A_TENSOR = 1 << 26
_MOST_VALUES = 1 << 29


@dataclass(frozen=True)
class Split:
    both: Batch  # Those to fit to come first.
    targets: Batch  # What the float network makes of them.
    fitted_count: int
    distinct_count: int  # Of all that were looked at.

    @property
    def fitted(self) -> Batch:
        return tuple(values[: self.fitted_count] for values in self.both)

    @property
    def held_out(self) -> Batch:
        return tuple(values[self.fitted_count :] for values in self.both)

    @property
    def count(self) -> int:
        return len(self.both[0])

    @property
    def held_out_count(self) -> int:
        return self.count - self.fitted_count


def split_samples(network: Network, samples: Samples) -> Split:
    """Both parts span the usual and the extreme. A repeated sample cannot get into both."""
    size = max(1, sum(x.numel() for x in samples[0]))
    count = min(
        len(samples), max(min(_MOST_SURVEYED, _MOST_VALUES_OF_A_TENSOR // size), _LEAST_LIMIT)
    )
    surveyed = (samples[index * len(samples) // count] for index in range(count))
    distinct = list({tuple(x.numpy().tobytes() for x in s): s for s in surveyed}.values())
    batch = tuple(map(torch.stack, zip(*distinct, strict=True)))
    extents = measure_extents(network, network.untuned_plan(), batch)
    peaks = torch.cat([x.amax(1) for x in extents.reach.values()], 1)
    ranked = (peaks / peaks.mean(0)).nan_to_num(0).amax(1).argsort(descending=True, stable=True)

    sizes = [1, *network.sizes]
    limit = min(_MOST_SAMPLES, _MOST_VALUES_OF_A_TENSOR // max(sizes), _MOST_VALUES // sum(sizes))
    count = min(len(ranked), max(limit, HELD_OUT_ONE_IN))
    chosen = ranked[torch.arange(count) * len(ranked) // count]
    is_held_out = torch.arange(1, count + 1) % HELD_OUT_ONE_IN == 0
    order = torch.cat([chosen[~is_held_out], chosen[is_held_out]])
    both, targets = (tuple(x[order] for x in part) for part in (batch, extents.targets))
    return Split(both, targets, int((~is_held_out).sum()), len(distinct))
