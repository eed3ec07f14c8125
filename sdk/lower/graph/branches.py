"""What is left of a torch.cond: both its sides, and a marked `where` that selects between them."""

from collections.abc import Set

import torch
from torch.fx import Graph, Node

_SELECTION = "armsdk_selection"  # A key of meta["custom"], which survives tracing.

Condition = tuple[Node, bool]  # A condition, and the value that it must have.


def mark_selection(where: Node) -> Node:
    where.meta["custom"] = {_SELECTION: True}
    return where


def selections(graph: Graph) -> list[Node]:
    candidates = graph.find_nodes(op="call_function", target=torch.ops.aten.where.self)
    return [node for node in candidates if node.meta.get("custom", {}).get(_SELECTION)]


def guards(graph: Graph) -> dict[Node, Set[Condition]]:
    """For each node, the conditions without which nothing uses its value."""
    selecting = set(selections(graph))
    found: dict[Node, Set[Condition]] = {}

    def through(user: Node, node: Node) -> set[Condition]:
        needed = set(found[user])
        if user in selecting and user.args.count(node) == 1 and user.args[0] is not node:
            needed.add((user.all_input_nodes[0], user.args[1] is node))
        return needed

    for node in reversed(graph.nodes):
        found[node] = set.intersection(*[through(user, node) for user in node.users] or [set()])
    return found
