"""Tensors that would take the scale of a far wider one that they are joined to."""

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.pins import float_reason, is_rescaled, pin_rescale
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.building import ScaleEdits
from armsdk.lower.rewrite.scales.moves import is_join, is_move, operands, reached, readers
from armsdk.lower.rewrite.scales.pieces import Origins
from armsdk.lower.rewrite.scales.spreads import UNEVEN, Spreads

aten = torch.ops.aten

# Beside the moves, these give their result on the grid of their operand.
_SELECTIONS = kinds.families(kinds.SELECTIONS | kinds.CLAMPS | {"gather"})


def candidates(module: GraphModule) -> set[Node]:
    """What must be measured."""
    return {x for node in module.graph.nodes if is_join(node) for x in (node, *operands(node))}


class Joins:
    """The joins of a graph as it is now."""

    def __init__(self, module: GraphModule, spreads: Spreads) -> None:
        self._spreads = spreads
        self.joined: set[Node] = set()  # Joins that are moves, and what moves make of them.
        for node in filter(is_move, module.graph.nodes):
            if is_join(node) or not self.joined.isdisjoint(operands(node)):
                self.joined.add(node)

    def parts(self, node: Node) -> set[Node]:
        """What it is put together from."""
        return reached([node], lambda x: operands(x) if x in self.joined else ()) - self.joined

    def grid(self, node: Node) -> float:
        """The span of the widest tensor that it has been part of."""
        steps = reached([node], lambda x: operands(x) if _keeps_grid(x) else ())
        return max(self._spreads[x].span for x in steps)

    def is_narrow(self, node: Node, span: float) -> bool:
        return node.op != "get_attr" and 0 < UNEVEN * self._spreads.least_span(node) <= span

    def is_uneven(self, node: Node) -> bool:
        span = self._spreads[node].span
        return any(self.is_narrow(part, span) for part in self.parts(node))


def take_parts_back(module: GraphModule, spreads: Spreads) -> list[Node]:
    """A slice of a join that holds only narrow parts reads those. Gives the joins passed by."""
    joins, passed = Joins(module, spreads), []
    for node in sorted(joins.joined):
        span = joins.grid(node)
        if not joins.is_narrow(node, span):
            continue
        origins = Origins(module, node, joins.joined)
        if all(UNEVEN * joins.grid(x) <= span for x in origins.sources):
            steps = reached([node], lambda x: operands(x) if x in joins.joined else ())
            if result := origins.rebuilt():
                passed.append(min(filter(is_join, steps)))
                node.replace_all_uses_with(result)
                joins.joined = Joins(module, spreads).joined
    return passed


def rescale_shared_parts(module: GraphModule, spreads: Spreads) -> list[Node]:
    """A narrow part that has other readers keeps its scale for them. Gives the joins."""
    joins, mended = Joins(module, spreads), []
    nodes = [node for node in module.graph.nodes if is_join(node) and node not in spreads.stale]
    narrow = {
        (part, join)
        for join in nodes
        for part in operands(join)
        if joins.is_narrow(part, _widest_after(join, spreads))
    }
    for join in nodes:
        for part in operands(join):
            if (part, join) in narrow and _has_other_readers(part, narrow):
                # The first copy gets a dequantize of its own, which no output can hold on the CPU.
                add = ScaleEdits(module, join, join)
                copy = add(aten.clone.default, add(aten.clone.default, part))
                pin_rescale(copy)
                join.replace_input_with(part, copy)
                mended.append(join)
    return mended


def _keeps_grid(node: Node) -> bool:
    return is_move(node) and not is_rescaled(node)


def _widest_after(join: Node, spreads: Spreads) -> float:
    """Joins of joins share one grid."""
    later = reached([join], lambda node: [x for x in readers(node) if _keeps_grid(x) or is_join(x)])
    return max(spreads[x].span for x in later if is_join(x) and x not in spreads.stale)


def _has_other_readers(part: Node, narrow: set[tuple[Node, Node]]) -> bool:
    """Whether anything that shares its grid is used, other than by a wide join."""

    def shares(node: Node) -> bool:
        return _keeps_grid(node) or is_join(node) or is_any(node, _SELECTIONS)

    def neighbours(node: Node) -> list[Node]:
        after = [x for x in readers(node) if shares(x) and (node, x) not in narrow]
        return [*after, *(operands(node) if shares(node) else ())]

    group = [x for x in reached([part], neighbours) if x.op != "get_attr" and not float_reason(x)]
    return any(not shares(x) and not is_rescaled(x) for node in group for x in readers(node))
