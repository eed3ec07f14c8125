"""Gives a model channels-last inputs and outputs, which is how the NPU holds them.

Each permutation is applied to the integer codes, so that it joins the delegate next to it.
There it cancels the transpose that the first or last convolution would need.
"""

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import QUANTIZE, Inserter, is_call, move_result, results_of

_PERMUTE = torch.ops.aten.permute_copy.default
_TO_NHWC = [0, 2, 3, 1]
_TO_NCHW = [0, 3, 1, 2]


def use_nhwc_interface(module: GraphModule) -> list[str]:
    """Permute the inputs and outputs of rank 4. Gives their names, such as "input0"."""
    ports = []
    for index, result in enumerate(results_of(module.graph)):
        if _rank(result) == 4:
            move_result(module.graph, index, _PERMUTE, _TO_NHWC)
            ports.append(f"output{index}")
    for index, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if _rank(node) == 4:
            _permute_input(node)
            ports.append(f"input{index}")
    return ports


def _rank(node: Node) -> int:
    # Quantization records no shape for the nodes that it adds.
    while "val" not in node.meta:
        node = node.all_input_nodes[0]
    return int(node.meta["val"].dim())


def _permute_input(node: Node) -> None:
    node.meta["val"] = node.meta["val"].permute(_TO_NHWC)
    users = [other for other in node.graph.nodes if other in node.users]
    sources = [(user, list(user.users)) for user in users if is_call(user, QUANTIZE)]
    if float_users := [user for user in users if not is_call(user, QUANTIZE)]:
        sources.append((node, float_users))
    for source, readers in sources:
        first = next(other for other in node.graph.nodes if other in readers)
        permuted = Inserter(first, first)(_PERMUTE, source, _TO_NCHW)
        for reader in readers:
            reader.replace_input_with(source, permuted)
