"""Squares, however they are written."""

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import calls, is_call
from armsdk.lower.rewrite.engine import copy_origin

aten = torch.ops.aten


def skip_squared_roots(module: GraphModule) -> None:
    """A power spectrum is usually written as the square of a magnitude."""
    for root in calls(module, aten.sqrt.default):
        power = root.all_input_nodes[0]
        terms = power.args if is_call(power, aten.add.Tensor) and not power.kwargs else (None,)
        if all(map(is_square, terms)):
            for square in filter(is_square, root.users):
                square.replace_all_uses_with(power)
                copy_origin(square, power)
    module.graph.eliminate_dead_code()
    module.recompile()


def is_square(node: object) -> bool:
    return isinstance(node, Node) and (
        node.target is aten.square.default
        or (node.target is aten.mul.Tensor and node.args[0] is node.args[1])
        or (node.target is aten.pow.Tensor_Scalar and node.args[1:] == (2,))
    )
