"""Which operators of the float graph a measured tensor speaks for."""

from collections.abc import Collection

from torch.fx import Node

from armsdk.lower.analysis.taps import is_clamp, is_folded
from armsdk.lower.graph.origin import module_path


def group_of(last: Node, tapped: Collection[Node]) -> list[Node]:
    """The operators that `last` depends on, back to the nearest taps, in the graph's order."""
    found: set[Node] = set()
    waiting = [last]
    while waiting:
        node = waiting.pop()
        if node.op == "call_function" and node not in found:
            found.add(node)
            waiting += [source for source in node.all_input_nodes if source not in tapped]
    return sorted(found)


def layer_of(group: list[Node]) -> list[Node]:
    """Those of a group that make one layer: a module's own, and the norm and ReLU fused into it."""
    fused = group[-1:]
    while fused and (is_clamp(fused[0]) or is_folded(fused[0])):
        if (source := fused[0].all_input_nodes[0]) not in group:
            break
        fused.insert(0, source)
    own = [
        node for node in group if node not in fused and module_path(node) == module_path(fused[0])
    ]
    return own + fused
