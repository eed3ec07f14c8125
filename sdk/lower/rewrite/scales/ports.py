"""What lies between a model's ports and its first or last computation, and may run on the CPU."""

from collections.abc import Callable, Collection

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import results_of
from armsdk.lower.graph.pins import is_conversion, pin_to_conversion
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.affine import affine_of
from armsdk.lower.rewrite.scales.building import ScaleEdits
from armsdk.lower.rewrite.scales.moves import (
    CONCATENATIONS,
    is_float32,
    is_move,
    operands,
    reached,
    readers,
)
from armsdk.lower.rewrite.scales.pieces import Origins

aten = torch.ops.aten


class Ports:
    """The last `state_count` inputs and outputs of the graph are its state.

    Several methods have `written_count` such outputs, which do not pair up with the inputs.
    """

    def __init__(
        self, module: GraphModule, state_count: int, written_count: int | None = None
    ) -> None:
        self.module, self.state_count = module, state_count
        self._is_paired = written_count is None
        self._written_count = state_count if written_count is None else written_count

    @property
    def inputs(self) -> list[Node]:
        ports: list[Node] = self.module.graph.find_nodes(op="placeholder")
        return ports[: len(ports) - self.state_count]

    @property
    def outputs(self) -> list[Node]:
        results = results_of(self.module.graph)
        return results[: len(results) - self._written_count]

    @property
    def state(self) -> dict[Node, Node]:
        """The next value of each."""
        if not self._is_paired:
            return {}
        ports = self.module.graph.find_nodes(op="placeholder")[len(self.inputs) :]
        return dict(zip(ports, results_of(self.module.graph)[len(self.outputs) :], strict=True))

    def head(self) -> set[Node]:
        """The inputs and what moves and constants make of them, with state that holds only that."""
        casts = [x for port in self.inputs for x in port.users if _is_cast(x, port)]
        state = self.state
        while True:
            found = set(filter(is_float32, (*self.inputs, *casts, *state)))
            for node in self.module.graph.nodes:
                sources = [x for x in operands(node) if x.op != "get_attr"]
                if (
                    sources
                    and found >= set(sources)
                    and (is_conversion(node) or self.is_plain(node))
                ):
                    found.add(node)
            kept = {port: value for port, value in state.items() if value in found}
            if kept == state:
                return found
            state = kept

    def inputs_among(self, nodes: set[Node]) -> list[int]:
        """The positions of those that are among `nodes`, or that one of them reads."""
        return [index for index, x in enumerate(self.inputs) if nodes & {x, *x.users}]

    def exits(self, head: Collection[Node]) -> list[Node]:
        """The outputs, and what the CPU combines with an input to make one."""
        combining = (x for x in self.module.graph.nodes if is_conversion(x) and x not in head)
        parts = (x for node in combining for x in operands(node) if x.op != "get_attr")
        return [*self.outputs, *(x for x in parts if x not in head and not is_conversion(x))]

    def upstream(self, node: Node, within: Collection[Node]) -> list[Node]:
        """State that is read as floats must be written as floats."""
        sources = [self.state[node]] if node in self.state else operands(node)
        return [x for x in sources if x in within]

    def tail(self, head: Collection[Node], also: Callable[[Node], bool]) -> set[Node]:
        """The moves and constant terms from which nothing but outputs are made."""
        found: set[Node] = set()
        for node in reversed(self.module.graph.nodes):
            if (
                node not in head
                and self.only_leaves(node, found)
                and (self.is_plain(node) or also(node))
            ):
                found.add(node)
        return found

    def only_leaves(self, node: Node, tail: Collection[Node]) -> bool:
        ends = (x in tail or x.op == "output" or is_conversion(x) for x in readers(node))
        leaves = bool(node.users) and all(ends)
        return leaves and node not in self.state.values()

    def convert(self, node: Node, reason: str) -> Node:
        """Have the CPU compute a move or a constant term. Gives the node that stands for it."""
        before, result = node.prev, None
        if is_any(node, (aten.conv2d,)) and (affine := affine_of(self.module, node)):
            add = ScaleEdits(self.module, node, node)
            result = add.plus(add.times(affine.source, affine.gain), affine.shift)
        elif is_move(node) and not is_any(node, CONCATENATIONS):
            result = Origins(self.module, node).rebuilt()
        if result is None:
            pin_to_conversion(node, reason)
            return node
        pin_between(before, node, reason)
        node.replace_all_uses_with(result)
        self.module.graph.erase_node(node)
        return result

    def is_plain(self, node: Node) -> bool:
        return is_move(node) or affine_of(self.module, node) is not None


def pin_between(first: Node, last: Node, reason: str) -> None:
    """For the nodes that were added between two."""
    for node in reached([first], lambda x: [x.next] if x.next is not last else ()) - {first}:
        if node.op == "call_function":
            pin_to_conversion(node, reason)


def _is_cast(node: Node, port: Node) -> bool:
    """Such as that of a converter's counts. The NPU takes bytes as they are."""
    is_wide = port.meta["val"].dtype.itemsize > 1 and not is_float32(port)
    return is_wide and is_any(node, (aten.to, aten._to_copy))
