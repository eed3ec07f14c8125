"""Finds a sigmoid or softplus that a model writes out with 1 + exp(x), which no grid can hold."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import Replacement, calls, constant_value, is_call, replacing

aten = torch.ops.aten


def join_exponentials(module: GraphModule) -> None:
    for node in calls(module, aten.reciprocal.default, aten.div.Tensor, aten.log.default):
        *above, total = node.args
        if not (power := _added_to_one(module, total)):
            continue
        (x,) = power.all_input_nodes
        with replacing(module, node) as add:
            if node.target is aten.log.default:
                add(aten.softplus.default, x)
            elif above == [power]:
                add(aten.sigmoid.default, x)
            else:
                sigmoid = add(aten.sigmoid.default, _negated(add, x))
                if above:
                    add(aten.mul.Tensor, sigmoid, *above)
    module.graph.eliminate_dead_code()
    module.recompile()


def _added_to_one(module: GraphModule, total: Any) -> Node | None:
    if not is_call(total, aten.add.Tensor) or total.kwargs:
        return None
    for power, other in (total.args, total.args[::-1]):
        if is_call(power, aten.exp.default) and power.meta["val"].shape == total.meta["val"].shape:
            term = constant_value(module, other) if isinstance(other, Node) else torch.tensor(other)
            if (
                term is not None
                and (term == 1).all()
                and power.args[0].meta["val"].is_floating_point()
            ):
                return power  # type: ignore[no-any-return]
    return None


def _negated(add: Replacement, x: Node) -> Node:
    return x.all_input_nodes[0] if is_call(x, aten.neg.default) else add(aten.neg.default, x)
