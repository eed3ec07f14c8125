"""Computes ahead of time what depends on no input, such as a mask or a position encoding."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.lower.graph.editing import add_weight

# A result may outgrow the weights that it comes from, but only up to this many elements.
_MOST_NEW_ELEMENTS = 2**16


@torch.no_grad()
def fold_constants(module: GraphModule) -> None:
    """Edit a functional module that has no state."""
    interpreter = Interpreter(module)
    values: dict[Node, Any] = interpreter.env
    stored: dict[Node, int] = {}  # The elements of the weights behind each value.
    for node in module.graph.nodes:
        sources = node.all_input_nodes
        if node.op == "get_attr" and isinstance(value := interpreter.run_node(node), Tensor):
            values[node], stored[node] = value, value.numel()
        elif _is_repeatable(node) and values.keys() >= set(sources):
            values[node] = interpreter.run_node(node)
            stored[node] = sum(stored[source] for source in sources)

    for node, value in values.items():
        if node.op == "get_attr" or not isinstance(value, Tensor):
            continue
        if value.numel() <= max(stored[node], _MOST_NEW_ELEMENTS):
            # An output stays computed, since the firmware has no constant outputs.
            readers = [x for x in node.users if x not in values and x.op != "output"]
            weight = add_weight(module, node, value) if readers else node
            for reader in readers:
                reader.replace_input_with(node, weight)
    module.graph.eliminate_dead_code()
    module.recompile()


def _is_repeatable(node: Node) -> bool:
    return node.op == "call_function" and not node.is_impure() and "empty" not in str(node.target)
