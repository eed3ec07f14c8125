"""Chooses each range for the least noise at the outputs, from clipping and rounding together."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from armsdk.lower.graph.kinds import is_table, kind, named_arguments
from armsdk.lower.quantize.range_choice import ENDS, least_noisy_range
from armsdk.lower.quantize.tune.extents import function_after, measure_extents
from armsdk.lower.quantize.tune.histogram import NoiseHistogram
from armsdk.lower.quantize.tune.network import Group, Network, readers_of, roundings_after
from armsdk.lower.quantize.tune.operators import shape_of, writer_of
from armsdk.lower.quantize.tune.plan import Grid, Plan
from armsdk.lower.quantize.tune.sensitivity import site_gradients
from armsdk.lower.quantize.tune.simulation import Batch

_FEW_VALUES = 2048
_FEWEST_LEVELS = 64


class Ranges:
    """What the samples show of each tensor, and the grids that follow from it."""

    def __init__(self, network: Network, plan: Plan, batch: Batch) -> None:
        self._network, self._given = network, plan.grids
        extents = measure_extents(network, plan, batch)
        self.powers = extents.powers
        self._histograms = {
            site: NoiseHistogram(reach[..., 0].double(), function_after(site))
            for site, reach in extents.reach.items()
        }
        self._own_grids = {
            network.group_of[site].name: _own_grid(values)
            for node, values in zip(network.inputs, batch, strict=True)
            for site in roundings_after(node)
            if network.group_of[site].sites == (site,)
        }
        for site, value, gradient in site_gradients(network, plan, batch, self.powers):
            self._histograms[site].add(value, gradient)

    def span(self, group: Group) -> float:
        return float(self._peaks(group).sum())

    def grids(
        self, is_chosen: Callable[[Group], bool] = lambda _: True, bits: int | None = None
    ) -> dict[str, Grid]:
        grids = dict(self._given)
        for group in filter(is_chosen, self._network.groups):
            grid = self.grid(group, bits or self._given[group.name].bits)
            grids |= {node.name: grid for node in group.members}
        return grids

    def grid(self, group: Group, bits: int) -> Grid:
        given, histograms = self._given[group.name], [self._histograms[x] for x in group.sites]
        if group.is_fixed or not self.span(group):
            # A finer step for a tensor of zeros would make the rescale into it overflow.
            high = given.high if self.span(group) else given.scale * 2**15
            return given if bits == given.bits else Grid.covering(given.low, high, bits)
        if bits == 16:
            return self._wide_grid(group, histograms)
        if own := self._own_grids.get(group.name):
            return own
        lows, highs = self._peaks(group)[:, None] * ENDS
        highs = highs.clamp(max=max(given.high, _ceiling(group)))
        return Grid.covering(*least_noisy_range(histograms, lows, highs), 8)

    def gains_by_headroom(self, group: Group) -> bool:
        """Whether a small tensor's new grid does better if the furthest sample counts as unseen."""
        old, new = self._given[group.name], self.grid(group, self._given[group.name].bits)
        if old.bits == 16:  # A spare bit costs nothing beside the rounding of weights.
            return new.scale > old.scale
        if any(math.prod(shape_of(site)) > _FEW_VALUES for site in group.sites):
            return False
        ends = torch.tensor([[-old.low, -new.low], [old.high, new.high]]).double()
        noise = _blank(2)
        for histogram in map(self._histograms.__getitem__, group.sites):
            noise += histogram.rounding_noise(torch.tensor([old.scale, new.scale]).double())
            first, second = histogram.peaks.topk(2, dim=0).values
            for side, factor in enumerate((second / first).nan_to_num(1)):
                noise += histogram.seen_clipping(side, ends[side] * factor)
        return new.scale > old.scale and bool(noise[1] < noise[0])

    def _wide_grid(self, group: Group, histograms: list[NoiseHistogram]) -> Grid:
        """Clips only next to a table. Elsewhere that would risk a rescale that overflows."""
        readers = [x for member in group.members for x in readers_of(member)]
        tables = [x for x in readers if is_table(x)]
        given, peak = self._given[group.name], self._peaks(group).max()
        if given.bits == 16 and not set(tables) <= {x.reader for x in histograms}:
            return given
        may_clip = tables or all(is_table(writer_of(x)) for x in group.sites)
        least = peak / 8 if may_clip else max(peak, given.high if given.bits == 16 else 0)
        ends = (peak * ENDS).clamp(min=float(least))
        if _ceiling(group) < torch.inf:
            ends = ends.clamp(max=max(float(least), _ceiling(group)))
        grids = [Grid.covering(0, float(end), 16) for end in ends]
        noise = sum(
            x.clipping_noise(0, ends)
            + x.clipping_noise(1, ends)
            + x.rounding_noise(ends / 32767)
            + x.table_noise(grids)
            for x in histograms
        )
        return grids[int(torch.as_tensor(noise).argmin())]

    def _peaks(self, group: Group) -> Tensor:
        peaks = [self._histograms[site].peaks for site in group.sites]
        return torch.cat([_blank(1, 2), *peaks]).amax(0)


def _own_grid(values: Tensor) -> Grid | None:
    """Data that was 8 bits wide, such as pixels, can keep its steps and lose nothing."""
    if len(values[0].unique()) > 256:
        return None
    levels = torch.cat([values.unique(), torch.zeros(1)]).unique().double()
    if not _FEWEST_LEVELS <= len(levels) <= 256:
        return None
    span = float(levels[-1] - levels[0])
    count = round(span / float(levels.diff().min()))
    codes = levels * (count / span)
    if not 128 <= count <= 255 or (codes - codes.round()).abs().max() > 1 / 64:
        return None
    low = float(levels[0]) * 255 / count
    return Grid.covering(low, low + span * 255 / count, 8)


def _ceiling(group: Group) -> float:
    """A ReLU6 that is fused into its layer is left to saturation, so no code may lie above it."""
    writers = (site.all_input_nodes[0] for site in group.sites)
    limits: list[Any] = [named_arguments(x)["max_val"] for x in writers if kind(x) == "hardtanh"]
    return float(min(limits, default=torch.inf))


def _blank(*shape: int) -> Tensor:
    return torch.zeros(shape, dtype=torch.float64)
