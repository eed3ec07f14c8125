"""Tells what changes from one inference to the next from what is constant."""

import torch
from torch.fx import GraphModule, Node


def varying_nodes(module: GraphModule) -> set[Node]:
    """The inputs, the buffers that hold state, and all that depends on them."""
    graph = module.graph
    writes = graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    state = {write.all_input_nodes[0].target for write in writes}
    found = set(graph.find_nodes(op="placeholder"))
    for node in graph.nodes:
        is_state = node.op == "get_attr" and node.target in state
        if is_state or not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found
