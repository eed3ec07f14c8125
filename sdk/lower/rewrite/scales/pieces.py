"""Builds what a run of moves gives straight from its sources, as slices that are concatenated.

Every element of the sources gets a number. The moves are run on the numbers, and the result shows
where each element came from.
"""

import bisect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.rewrite.scales.building import ScaleEdits
from armsdk.lower.rewrite.scales.moves import moved, operands, reached, shape_of, stored_value

aten = torch.ops.aten

_MOST_PIECES = 16
_PERIODS = range(2, 9)  # Of writes such as y[:, 0::3].

Finish = Callable[[Node, Node], Node]  # Given a source and a piece of it, what to use for that.


@dataclass(frozen=True)
class _Plan:
    pieces: int
    build: Callable[[ScaleEdits], Node]


class Origins:
    """Of the elements of a move, looking back through the moves in `through`."""

    def __init__(self, module: GraphModule, node: Node, through: Collection[Node] = ()) -> None:
        self._module, self._node = module, node
        steps = sorted(reached([node], lambda x: operands(x) if x is node or x in through else ()))
        self._sources = [x for x in steps if x is not node and x not in through]
        self._starts = list(accumulate((shape_of(x).numel() for x in self._sources), initial=0))
        numbers = {
            source: torch.arange(*ends, dtype=torch.float64).view(shape_of(source))
            for source, ends in zip(self._sources, pairwise(self._starts), strict=True)
        }
        for step in steps:
            if step not in numbers:
                numbers[step] = moved(module, step, numbers.__getitem__, fill=-1)
        self._numbers = numbers[node].long().contiguous()

    @property
    def sources(self) -> list[Node]:
        """Those of which an element is left."""
        return [self._sources[i] for i in self._owners(self._numbers).unique().tolist() if i >= 0]

    def spread_out(self, values: Mapping[Node, float]) -> Tensor:
        """For each element, the value of its source. Padding gets 0."""
        table = torch.tensor([*map(values.__getitem__, self._sources), 0], dtype=torch.float64)
        return table[self._owners(self._numbers)]

    def rebuilt(self, finish: Finish = lambda source, piece: piece) -> Node | None:
        """A node with the same value. None if that takes too many pieces."""
        plan = self._plan(self._numbers, finish) if self._numbers.min() >= 0 else None
        return plan.build(ScaleEdits(self._module, self._node, self._node)) if plan else None

    def _owners(self, numbers: Tensor) -> Tensor:
        return torch.bucketize(numbers.contiguous(), torch.tensor(self._starts), right=True) - 1

    def _plan(self, numbers: Tensor, finish: Finish) -> _Plan | None:
        ways = (self._one_piece, self._cut, self._interleaved)
        return next(filter(None, (way(numbers, finish) for way in ways)), None)

    def _one_piece(self, numbers: Tensor, finish: Finish) -> _Plan | None:
        owner = bisect.bisect(self._starts, int(numbers.min())) - 1
        if numbers.max() >= self._starts[owner + 1]:
            return None
        source, places = self._sources[owner], numbers - self._starts[owner]
        if source.op == "get_attr":
            values = stored_value(self._module, source).flatten()[places]
            return _Plan(1, lambda add: add.constant(values))
        block = _block(source, places)
        return block and _Plan(1, lambda add: finish(source, block.build(add)))

    def _cut(self, numbers: Tensor, finish: Finish) -> _Plan | None:
        """Along the axis on which the source changes least often, or else the stride."""
        owners = self._owners(numbers)
        found = []
        for axis in (axis for axis, size in enumerate(numbers.shape) if size > 1):
            steps = numbers.diff(dim=axis)
            is_mixed = owners.min() < owners.max()
            breaks = owners.diff(dim=axis) != 0 if is_mixed else steps != steps.abs().min().clamp(1)
            cuts = breaks.movedim(axis, 0).reshape(numbers.shape[axis] - 1, -1).any(1).nonzero()
            if 0 < len(cuts) < _MOST_PIECES:
                found.append((len(cuts), axis, (cuts.flatten() + 1).tolist()))
        if not found:
            return None
        _, axis, positions = min(found)
        plans: list[_Plan] = []
        for part in numbers.tensor_split(positions, axis):
            plan = self._plan(part, finish)
            if not plan or sum(x.pieces for x in (*plans, plan)) > _MOST_PIECES:
                return None
            plans.append(plan)
        return _Plan(
            sum(plan.pieces for plan in plans),
            lambda add: add(aten.cat.default, [plan.build(add) for plan in plans], axis),
        )

    def _interleaved(self, numbers: Tensor, finish: Finish) -> _Plan | None:
        owners = self._owners(numbers)
        for axis, size in enumerate(numbers.shape):
            for period in (x for x in _PERIODS if size > x and size % x == 0):
                shape = -1, period, math.prod(numbers.shape[axis + 1 :])
                rows = owners.reshape(shape)
                if (rows == rows[:1, :, :1]).all() and rows.min() < rows.max():
                    plan = self._cut(numbers.reshape(shape), finish)
                    return plan and _reshaped(plan, numbers.shape)
        return None


def _reshaped(plan: _Plan, shape: torch.Size) -> _Plan:
    return _Plan(plan.pieces, lambda add: add.reshaped(plan.build(add), shape))


def _block(source: Node, places: Tensor) -> _Plan | None:
    """If `places` are those of a slice of `source`, in any order of its axes."""
    shape = shape_of(source)
    block = torch.arange(shape.numel()).view(shape)
    slices, strides = [], {}
    for axis, along in enumerate(torch.unravel_index(places.flatten(), shape) if shape else ()):
        taken = along.unique().tolist()
        if len(taken) > 1:
            strides[axis] = int((along != along[0]).byte().argmax())
        if len(taken) < shape[axis]:
            slices.append((axis, taken[0], taken[-1] + 1, taken[1] - taken[0] if taken[1:] else 1))
            block = aten.slice.Tensor(block, *slices[-1])
    order = sorted(strides, key=strides.__getitem__, reverse=True)
    axes = [axis for axis in range(len(shape)) if axis not in strides] + order
    if not torch.equal(block.permute(axes).flatten(), places.flatten()):
        return None

    def build(add: ScaleEdits) -> Node:
        node = source
        for arguments in slices:
            node = add(aten.slice.Tensor, node, *arguments)
        if order != sorted(order):
            node = add(aten.permute.default, node, axes)
        return add.reshaped(node, places.shape)

    return _Plan(1, build)
