"""Gives a model channels-last inputs and outputs, which is how the NPU holds them.

Each permutation is applied to the integer codes, so that it joins the delegate next to it.
There it cancels the transpose that the first or last convolution would need.
"""

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.editing import DEQUANTIZE, QUANTIZE, Inserter, is_call, results_of, set_results

_PERMUTE = torch.ops.aten.permute_copy.default
_TO_NHWC = [0, 2, 3, 1]
_TO_NCHW = [0, 3, 1, 2]


def use_nhwc_interface(module: GraphModule) -> list[str]:
    """Permute the inputs and outputs of rank 4. Gives their names, such as "input0"."""
    ports = []
    output = module.graph.output_node()
    results = results_of(module.graph)
    for index, result in enumerate(results):
        if _rank(result) == 4:
            results[index] = _permuted_result(result, Inserter(output, result))
            ports.append(f"output{index}")
    set_results(module.graph, results)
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


def _permuted_result(result: Node, call: Inserter) -> Node:
    if not is_call(result, DEQUANTIZE):
        return call(_PERMUTE, result, _TO_NHWC)
    codes, *grid = result.args
    return call(DEQUANTIZE, call(_PERMUTE, codes, _TO_NHWC), *grid, **result.kwargs)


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
