"""Widens the narrow channels of a tensor, so that they get more of its codes.

The layers that write a channel multiply it by a gain, and those that read it divide by it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph.editing import QUANTIZE
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.quantize.tune.bundles import ChannelBundle, find_bundles
from armsdk.lower.quantize.tune.extents import measure_extents
from armsdk.lower.quantize.tune.network import Network, TunedLayer
from armsdk.lower.quantize.tune.operators import shape_of
from armsdk.lower.quantize.tune.plan import Plan, RealWeights
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.sensitivity import site_gradients
from armsdk.lower.quantize.tune.simulation import Batch

# A channel's peak is known from few values, and least well where it is nearly always off.
_MARGIN = 0.6  # Of the distance from the highest peak to the one that is `_SCATTERED` below it.
_SCATTERED = 8
_LEAST_SHARE = 1 / 32


def equalize(network: Network, plan: Plan, samples: Split) -> Iterator[Plan]:
    """Plans to try, with new grids: every tensor scaled, and only those that gain by it."""
    bundles = [x for x in _free_bundles(network) if _has_8_bits(x, network, plan)]
    if not bundles:
        return
    gains = _gains(bundles, network, plan, samples)
    everywhere = _scaled(plan, gains)
    ranges = Ranges(network, everywhere, samples.fitted)
    everywhere = replace(everywhere, grids=ranges.grids())
    yield everywhere

    savings = _savings(network, plan, everywhere, samples.held_out, ranges.powers)
    kept = [(x, gain) for x, gain in gains if sum(savings.get(node, 0) for node in x.axes) > 0]
    groups = {network.group_of[x] for bundle, _ in kept for x in bundle.axes if x in network.sites}
    grids = {x.name: everywhere.grids[x.name] for group in groups for x in group.members}
    if kept:
        yield replace(_scaled(plan, kept), grids=plan.grids | grids)


def equalize_for_weights(network: Network, plan: Plan, samples: Split) -> Plan | None:
    """16-bit tensors have codes enough, but a narrow channel's large weights coarsen the others."""
    wide = [x for x in _free_bundles(network) if x.is_exact and not _has_8_bits(x, network, plan)]
    return _scaled(plan, _gains(wide, network, plan, samples)) if wide else None


def _gains(
    bundles: list[ChannelBundle], network: Network, plan: Plan, samples: Split
) -> list[tuple[ChannelBundle, Tensor]]:
    axes = {node: axis for bundle in bundles for node, axis in bundle.axes.items()}
    reach = measure_extents(network, plan, samples.fitted, axes).reach
    return [(bundle, _gain(bundle, reach)) for bundle in bundles]


def _scaled(plan: Plan, chosen: list[tuple[ChannelBundle, Tensor]]) -> Plan:
    exact, floats, gains = dict(plan.exact), dict(plan.floats), dict(plan.gains)
    for bundle, gain in chosen:
        for weights in (exact, floats) if bundle.is_exact else (floats,):
            _apply(gain, bundle, weights)
        roundings = (node for node in bundle.axes if node.target is QUANTIZE)
        gains |= {x.name: gain.view(-1, *[1] * (-1 - bundle.axes[x])) for x in roundings}
    return replace(plan, exact=exact, floats=floats, gains=gains)


def _savings(
    network: Network, old: Plan, new: Plan, batch: Batch, powers: list[float]
) -> dict[Node, float]:
    """By how much each site's noise at the outputs falls."""
    savings: dict[Node, float] = defaultdict(float)
    for site, value, gradient in site_gradients(network, old, batch, powers):
        if (gain := new.gains.get(site.name)) is not None:
            before = old.grids[site.name].round(value)
            after = new.grids[site.name].round(value * gain) / gain
            for sign, rounded in ((1, before), (-1, after)):
                effects = ((rounded - value) * gradient).flatten(1)
                savings[site] += sign * float(
                    effects.square().sum() + effects.sum(1).square().sum()
                )
    return savings


def _free_bundles(network: Network) -> Iterator[ChannelBundle]:
    for bundle in find_bundles(network):
        groups = [network.group_of[node] for node in bundle.axes if node in network.sites]
        is_shared = any(layer.is_shared for layer in bundle.writers + bundle.readers)
        if groups and not is_shared and not any(group.is_fixed for group in groups):
            yield bundle


def _has_8_bits(bundle: ChannelBundle, network: Network, plan: Plan) -> bool:
    return any(plan.grids[node.name].bits == 8 for node in bundle.axes if node in network.sites)


def _gain(bundle: ChannelBundle, reach: dict[Node, Tensor]) -> Tensor:
    """No tensor's range grows. A dense reader's weights pay for the gain, so there it is less."""
    shares = []
    for site in filter(reach.__contains__, bundle.axes):
        ranked = reach[site].sort(0, descending=True).values
        scatter = ranked[0] - ranked[min(len(ranked) // 4, _SCATTERED)]
        shares.append(
            ((ranked[0] + _MARGIN * scatter) / ranked[0].amax(1, keepdim=True)).nan_to_num(0)
        )
    share = torch.cat(shares).amax(0)
    is_depthwise = all(_inputs_per_output(layer) == 1 for layer in bundle.readers)
    gain = (share + _LEAST_SHARE).clamp(max=1) ** -(1 if is_depthwise else 0.5)
    return gain.where(share > 0, 1)


def _apply(gain: Tensor, bundle: ChannelBundle, weights: dict[str, RealWeights]) -> None:
    for layer in bundle.writers:
        old = weights[layer.node.name]
        weights[layer.node.name] = RealWeights(old.weight * layer.per_output(gain), old.bias * gain)
    for layer in bundle.readers:
        old = weights[layer.node.name]
        shape = old.weight.shape
        if layer.is_transposed:
            scaled = old.weight.flatten(1) / gain[:, None]
        else:
            divisor = gain.view(-1, 1, shape[1], 1)
            scaled = (
                old.weight.reshape(len(divisor), shape[0] // len(divisor), shape[1], -1) / divisor
            )
        weights[layer.node.name] = RealWeights(scaled.reshape(shape), old.bias)


def _inputs_per_output(layer: TunedLayer) -> int:
    groups: int = named_arguments(layer.node).get("groups", 1)
    return shape_of(layer.source)[layer.channel_axis] // groups
