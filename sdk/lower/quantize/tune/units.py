"""The parts of a quantized graph that can each have 8 or 16 bits.

A unit is an operator that computes, with the ReLU that is fused into it, or a group of tensors
with the operators that only pass their codes on. It goes by the name of its first node.
"""

from collections.abc import Iterator

import torch
from torch.fx import Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE
from armsdk.lower.graph.kinds import kind
from armsdk.lower.graph.module_precision import named_precision
from armsdk.lower.quantize.quantizer import is_marked_quantized
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.network import Group, Network, roundings_after
from armsdk.lower.quantize.tune.plan import Grid
from armsdk.spec.options import LowerOptions

Names = frozenset[str]


class Units:
    """`given` have 16 bits already, `free` may get them, and all others keep 8."""

    def __init__(self, network: Network, options: LowerOptions) -> None:
        self.network = network
        self.of_operator: dict[Node, str] = {}  # Those on the CPU take any precision.
        for node in network.calls:
            if node.target not in (QUANTIZE, DEQUANTIZE) and (unit := self._unit_of(node)):
                self.of_operator[node] = unit

        types = {group.name: {Grid.of(group.members[0]).dtype} for group in network.groups}
        fixed = {group.name for group in network.groups if not _may_widen(group)}
        for node, unit in self.of_operator.items():
            types.setdefault(unit, set()).update(Grid.of(x).dtype for x in self._around(node))
            # A bias that tuning cannot reach is tied to the scale of its layer's input.
            is_bound = kind(node) in kinds.LAYERS and node.name not in network.layers
            if is_bound or named_precision(node, options) == "int8":
                fixed.add(unit)
        self.given = frozenset(name for name, found in types.items() if found == {torch.int16})
        self.free = frozenset(name for name, x in types.items() if x == {torch.int8}) - fixed

    def sharing_grid_with(self, constant: Node, reader: Node) -> Iterator[Node]:
        """The roundings whose codes the constant's are compared or joined with."""
        if kind(reader) not in operators.RESCALING:
            yield from (x for x in self._around(reader) if Grid.of(x) == Grid.of(constant))

    def behind(self, rounding: Node) -> Names:
        """The units that a tensor passes through, from those that compute it."""
        found = {self.network.group_of[rounding].name}
        waiting, seen = [rounding], set()
        while waiting:
            writer = waiting.pop().all_input_nodes[0]
            if writer in self.of_operator and writer not in seen:
                seen.add(writer)
                found.add(unit := self.of_operator[writer])
                if unit == self.network.group_of[rounding].name:
                    waiting += self._read_by(writer)
        return frozenset(found)

    def _unit_of(self, node: Node) -> str | None:
        source = node.all_input_nodes[0]
        if kind(node) in kinds.CLAMPS | {"getitem"} and source in self.of_operator:
            return self.of_operator[source]
        if not is_marked_quantized(node):
            return None
        group_of, read = self.network.group_of, self._read_by(node)
        written = [group_of[x] for x in roundings_after(node)]
        if kind(node) not in operators.RESCALING:
            for rounding in read:
                if group_of[rounding] in written:
                    return group_of[rounding].name
        return node.name if read or written or kind(node) in kinds.LAYERS else None

    def _read_by(self, node: Node) -> list[Node]:
        sources = node.all_input_nodes
        if kind(node) == "getitem" and not self.network.rounding_of(sources[0]):
            sources = sources[0].all_input_nodes
        return list(filter(None, map(self.network.rounding_of, sources)))

    def _around(self, node: Node) -> list[Node]:
        return [*self._read_by(node), *roundings_after(node)]


def _may_widen(group: Group) -> bool:
    """Not if its codes are used as integers, or are integers that the model casts to float."""
    are_plain = all(user.target is DEQUANTIZE for node in group.members for user in node.users)
    return are_plain and all(kind(node.all_input_nodes[0]) != "to" for node in group.members)
