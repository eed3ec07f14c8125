"""Masks however they are built: from their sources, through any arithmetic, to what ignores them.

Each such region is run at two trial depths. Positions that move with the depth are hidden, and
how fast they move gives the depth that hides them. A region whose results change is left alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg
from torch.utils import _pytree as pytree

from armsdk.lower.graph.editing import Replacement
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.masks.depth import softmax_margin
from armsdk.lower.rewrite.masks.floats import is_unquantizable, keep_in_float
from armsdk.lower.rewrite.masks.sources import (
    EXPONENTIALS,
    MAXIMA,
    MINIMA,
    SOFTMAXES,
    MaskSource,
    is_sink,
    reach,
)
from armsdk.lower.rewrite.masks.values import Samples, Values, values_of

_TRIAL = 2.0**13
_TRIAL_ROUNDING = 2.0**-7  # float32 keeps 10 bits below the point at such a depth.
_LEAST_SLOPE = 2.0**-6  # As when the scores are scaled after they are masked.


@dataclass
class _Sink:
    """What a softmax or a maximum saw. For a minimum all values are negated."""

    node: Node
    low: float = 0
    high: float = 0
    slope: float = math.inf  # The least, of hidden values against the depth.
    offset: float = -math.inf  # The greatest size of what is added to the depth, if any is hidden.
    # A row that is wholly hidden is uniform if the mask swallows its scores, and else keeps them.
    allows_floor: bool = True
    allows_sum: bool = True

    @property
    def sign(self) -> int:
        return -1 if is_any(self.node, MINIMA) else 1

    @property
    def is_filled(self) -> bool:
        return abs(self.offset) < _TRIAL_ROUNDING

    def observe(self, exact: Values, near: Values, far: Values) -> bool:
        """Gives whether its operand behaves as masked values do."""
        operand = self.node.all_input_nodes[0]
        first, second = near[operand] * self.sign, far[operand] * self.sign
        hidden = first != second
        slopes, visible = (first - second)[hidden] / _TRIAL, first[~hidden]
        if visible.numel():
            self.low = min(self.low, float(visible.min()))
            self.high = max(self.high, float(visible.max()))
        if slopes.numel():
            self.slope = min(self.slope, float(slopes.min()))
            self.offset = max(self.offset, float((2 * first - second)[hidden].abs().max()))
        floored = near[operand].masked_fill(hidden, -_TRIAL * self.sign)
        self.allows_floor &= _agree(_run(self.node, near | {operand: floored}), exact[self.node])
        self.allows_sum &= _agree(near[self.node], exact[self.node])
        is_bounded = self.high - self.low < _TRIAL
        return is_bounded and self.slope >= _LEAST_SLOPE and (self.allows_floor or self.allows_sum)

    def floor(self, precision: str) -> float:
        if is_any(self.node, (*MAXIMA, *MINIMA)):
            # A 16-bit range reaches beyond the calibration data.
            return self.low - (0 if precision == "int8" else self.high - self.low)
        operand = self.node.all_input_nodes[0].meta["val"]
        axes: Any = self.node.args[1] if is_any(self.node, SOFTMAXES) else ()
        length = math.prod(operand.shape[axis] for axis in pytree.tree_leaves(axes))
        return self.low - softmax_margin(length, precision)

    def depth(self, precision: str) -> float:
        added = 0 if self.is_filled else max(self.high, self.offset)
        return (added - self.floor(precision)) / min(self.slope, 1)

    def clamp(self, module: GraphModule, precision: str) -> None:
        """A sum with a mask then needs no codes for how far below the floor it goes."""
        if self.allows_floor and not (self.is_filled and self.allows_sum):
            ends = self.floor(precision), 2 * self.high - self.low + 1
            operand = self.node.all_input_nodes[0]
            bounds = sorted(end * self.sign for end in ends)
            clamped = Replacement(module, self.node)(torch.ops.aten.clamp.default, operand, *bounds)
            self.node.replace_input_with(operand, clamped)


@dataclass(eq=False)
class _Region:
    nodes: set[Node]
    sources: dict[Node, MaskSource]
    sinks: dict[Node, _Sink] = field(default_factory=dict)

    def observe(self, exact: Values) -> bool:
        """Gives whether the depth makes no difference to the model, on this sample."""
        near, far = self._run_at(_TRIAL, exact), self._run_at(2 * _TRIAL, exact)
        for node in self.nodes:
            if is_any(node, (*SOFTMAXES, *EXPONENTIALS, *MAXIMA, *MINIMA)) and is_sink(node):
                holds = self.sinks.setdefault(node, _Sink(node)).observe(exact, near, far)
            else:
                is_last = is_sink(node) or any(user.op == "output" for user in node.users)
                holds = not is_last or _agree(near[node], exact[node])
            if not holds:
                return False
        return True

    def _run_at(self, depth: float, exact: Values) -> Values:
        values = dict(exact)
        for node in sorted(self.nodes):
            source = self.sources.get(node)
            if node.op == "call_function":
                values[node] = _run(node, values, source.arguments_at(depth) if source else None)
            if source and source.position is None:
                values[node] = source.value_at(values[node], depth)
        return values


def soften_regions(
    module: GraphModule,
    samples: Samples,
    sources: Sequence[MaskSource],
    precision_of: Callable[[Node], str],
) -> None:
    regions, floats = _regions(sources), []
    for values in values_of(module, [node for x in regions for node in x.nodes], samples):
        for region in [region for region in regions if not region.observe(values)]:
            regions.remove(region)
            floats += [region] if is_unquantizable(region.nodes, values) else []
        if not regions:
            break
    for region in floats:
        keep_in_float(module, region.nodes, region.sources.values())
    for region in filter(lambda region: region.sinks, regions):
        depth = max(sink.depth(precision_of(node)) for node, sink in region.sinks.items())
        for source in region.sources.values():
            source.set_depth(module, depth)
        for node, sink in region.sinks.items():
            sink.clamp(module, precision_of(node))


def _regions(sources: Sequence[MaskSource]) -> list[_Region]:
    """Masks that meet share a region, and so a depth."""
    regions: list[_Region] = []
    for source in sources:
        if not source.follows:
            joined = _Region(reach(source.node), {source.node: source})
            for other in [region for region in regions if region.nodes & joined.nodes]:
                regions.remove(other)
                joined = _Region(joined.nodes | other.nodes, other.sources | joined.sources)
            regions.append(joined)
    for source in sources:
        readers = source.node.users if source.position is None else [source.node]
        for region in regions if source.follows else ():
            if region.nodes.issuperset(readers):
                region.nodes.add(source.node)
                region.sources[source.node] = source
    return regions


def _run(node: Node, values: Values, arguments: tuple[Any, ...] | None = None) -> Any:
    args, kwargs = map_arg((arguments or node.args, node.kwargs), values.__getitem__)
    return node.target(*args, **kwargs)  # type: ignore[operator]


def _agree(first: Any, second: Any) -> bool:
    pairs = zip(pytree.tree_leaves(first), pytree.tree_leaves(second), strict=True)
    return all(
        torch.allclose(ours, theirs, _TRIAL_ROUNDING, _TRIAL_ROUNDING**2)
        for ours, theirs in pairs
        if isinstance(ours, Tensor)
    )
