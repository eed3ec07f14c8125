"""Widens the narrow channels of a tensor, so that they get more of its codes.

The layers that write a channel multiply it by a gain, and those that read it divide by it.
That changes nothing if all operators in between commute with a positive factor.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import torch
from networkx.utils import UnionFind
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, results_of
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.extents import measure_extents
from armsdk.lower.quantize.tune.network import Layer, Network, pads_with_zeros
from armsdk.lower.quantize.tune.operators import arguments, kind, shape_of
from armsdk.lower.quantize.tune.plan import Plan, Weights
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.samples import Split
from armsdk.lower.quantize.tune.sensitivity import site_gradients
from armsdk.lower.quantize.tune.simulation import Batch

_SPATIAL = ("avg_pool2d", "max_pool2d", "upsample_bilinear2d", "upsample_nearest2d")
# A channel's peak is known from few values, and least well where it is nearly always off.
_MARGIN = 0.6  # Of the distance from the highest peak to the one that is `_SCATTERED` below it.
_SCATTERED = 8
_LEAST_SHARE = 1 / 32


@dataclass(frozen=True)
class _Bundle:
    """Tensors whose channels must all have the same gains."""

    axes: dict[Node, int]  # The channel axis of each, counted from the end.
    writers: list[Layer]
    readers: list[Layer]

    @property
    def is_exact(self) -> bool:
        """A ReLU6 cuts a widened channel off earlier, as its 8-bit range would anyway."""
        return all(kind(node) != "hardtanh" for node in self.axes)


def equalize(network: Network, plan: Plan, samples: Split) -> Plan | None:
    """With new grids for the tensors that it scales. None if that helps nowhere."""
    bundles = [x for x in _find_bundles(network) if _is_free(x, network, plan)]
    if not bundles:
        return None
    axes = {node: axis for bundle in bundles for node, axis in bundle.axes.items()}
    reach = measure_extents(network, plan, samples.fitted, axes).reach
    gains = [(bundle, _gain(bundle, reach)) for bundle in bundles]
    everywhere = _scaled(plan, gains)
    ranges = Ranges(network, everywhere, samples.fitted)
    everywhere = replace(everywhere, grids=ranges.grids())

    savings = _savings(network, plan, everywhere, samples.held_out, ranges.powers)
    kept = [(x, gain) for x, gain in gains if sum(savings.get(node, 0) for node in x.axes) > 0]
    groups = {network.group_of[x] for bundle, _ in kept for x in bundle.axes if x in network.sites}
    grids = {x.name: everywhere.grids[x.name] for group in groups for x in group.members}
    return replace(_scaled(plan, kept), grids=plan.grids | grids) if kept else None


def _scaled(plan: Plan, chosen: list[tuple[_Bundle, Tensor]]) -> Plan:
    exact, floats = dict(plan.exact), dict(plan.floats)
    gains: dict[str, Tensor] = {}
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


def _is_free(bundle: _Bundle, network: Network, plan: Plan) -> bool:
    groups = [network.group_of[node] for node in bundle.axes if node in network.sites]
    return (
        any(plan.grids[group.name].bits == 8 for group in groups)
        and not any(group.is_fixed for group in groups)
        and not any(layer.is_shared for layer in bundle.writers + bundle.readers)
    )


def _gain(bundle: _Bundle, reach: dict[Node, Tensor]) -> Tensor:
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


def _apply(gain: Tensor, bundle: _Bundle, weights: dict[str, Weights]) -> None:
    for layer in bundle.writers:
        old = weights[layer.node.name]
        weights[layer.node.name] = Weights(old.weight * layer.per_output(gain), old.bias * gain)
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
        weights[layer.node.name] = Weights(scaled.reshape(shape), old.bias)


def _inputs_per_output(layer: Layer) -> int:
    groups: int = arguments(layer.node).get("groups", 1)
    return shape_of(layer.source)[layer.channel_axis] // groups


def _find_bundles(network: Network) -> list[_Bundle]:
    axes: dict[Node, int] = {}
    joined, blocked = UnionFind(), set(results_of(network.module.graph))
    for node in network.calls:
        sources = [x for x in node.all_input_nodes if x in network.varying]
        if layer := network.layers.get(node.name):
            axes[node] = layer.channel_axis
            if axes.get(sources[0]) != layer.channel_axis:
                blocked.add(sources[0])
            continue
        carriers = _carriers(node, sources)
        found = {_axis_after(node, x, axes[x]) if x in axes else None for x in carriers}
        if len(found) == 1 and (axis := found.pop()) is not None:
            axes[node] = axis
            joined.union(node, *carriers)
            sources = [x for x in sources if x not in carriers]
        blocked.update(sources if node.users else ())

    members: dict[Node, dict[Node, int]] = {}
    for node, axis in axes.items():
        members.setdefault(joined[node], {})[node] = axis
    layers = network.layers.values()
    return [
        _Bundle(
            nodes,
            [layer for layer in layers if layer.node in nodes],
            [layer for layer in layers if layer.node.all_input_nodes[0] in nodes],
        )
        for nodes in members.values()
        if blocked.isdisjoint(nodes)
    ]


def _carriers(node: Node, sources: list[Node]) -> list[Node]:
    """The operands whose gain would pass to the result."""
    is_square = len({operators.writer_of(x) for x in node.args if isinstance(x, Node)}) == 1
    if kind(node) == "mul":
        return [] if is_square else [max(sources, key=lambda x: math.prod(shape_of(x)))]
    if kind(node) in ("add", "sub"):
        return sources if all(x in sources for x in node.args) else []
    return sources if len(node.all_input_nodes) == 1 else []


def _axis_after(node: Node, source: Node, axis: int) -> int | None:
    """Where the channels are in the result. None if their gains do not pass through."""
    name = kind(node)
    if node.target in (QUANTIZE, DEQUANTIZE) or name in ("relu", "leaky_relu"):
        return axis
    if not isinstance(node.meta.get("val"), Tensor) or name == "getitem":
        return None
    before, after, given = shape_of(source), shape_of(node), arguments(node)
    if name in operators.RESHAPES:
        leading = math.prod(before[:axis])
        same = (i for i in range(-len(after), 0) if math.prod(after[:i]) == leading)
        return next((i for i in same if after[i] == before[axis]), None)
    if name in operators.PERMUTES:
        return _permutation(given, len(before)).index(axis % len(before)) - len(before)
    keeps_channels = len(after) >= -axis and after[axis] == before[axis]
    passes = (
        name in ("add", "sub", "mul", "slice")
        or (name in _SPATIAL and axis == -3)
        or (name == "hardtanh" and given["min_val"] == 0)
        or (name == "clamp" and not (given["min"] or given["max"]))
        or (name == "sum" and len(after) == len(before))
        or (pads_with_zeros(node) and not any(given["pad"][-2 * axis - 2 :]))
    )
    return axis if passes and keeps_channels else None


def _permutation(given: dict[str, Any], rank: int) -> list[int]:
    if "dims" in given:
        return [axis % rank for axis in given["dims"]]
    order = list(range(rank))
    order[given["dim0"]], order[given["dim1"]] = order[given["dim1"]], order[given["dim0"]]
    return order
