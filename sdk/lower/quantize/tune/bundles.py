"""Finds the tensors whose channels can be scaled: all their operators commute with a factor."""

import math
from dataclasses import dataclass
from typing import Any

from networkx.utils import UnionFind
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, results_of
from armsdk.lower.graph.kinds import kind, named_arguments
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.network import Network, TunedLayer, pads_with_zeros
from armsdk.lower.quantize.tune.operators import shape_of

_SPATIAL = {name for name in kinds.POOLS if name.endswith("2d")}


@dataclass(frozen=True)
class ChannelBundle:
    """Tensors whose channels must all have the same gains."""

    axes: dict[Node, int]  # The channel axis of each, counted from the end.
    writers: list[TunedLayer]
    readers: list[TunedLayer]

    @property
    def is_exact(self) -> bool:
        """A ReLU6 cuts a widened channel off earlier, as its 8-bit range would anyway."""
        return all(kind(node) != "hardtanh" for node in self.axes)


def find_bundles(network: Network) -> list[ChannelBundle]:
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
        ChannelBundle(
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
    before, after, given = shape_of(source), shape_of(node), named_arguments(node)
    if name in kinds.RESHAPES:
        leading = math.prod(before[:axis])
        same = (i for i in range(-len(after), 0) if math.prod(after[:i]) == leading)
        return next((i for i in same if after[i] == before[axis]), None)
    if name in kinds.PERMUTES:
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
