"""Finds RMS norms, also those that are written out by hand, and makes each one operator."""

import math
from typing import Any

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import calls, constant_value, is_call, loosen_views, replacing
from armsdk.lower.graph.kinds import kind, named_arguments
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.norm.operator import NORMALIZE

aten = torch.ops.aten


def use_rms_operator(module: GraphModule) -> None:
    for node in calls(module, aten.mul.Tensor, aten.div.Tensor):
        if found := _written_out(node):
            _replace(module, *_with_weight(node), *found, node.meta["val"].shape[-1])
    for node in calls(module, aten.rms_norm.default):
        named = named_arguments(node)
        eps = torch.finfo().eps if named["eps"] is None else named["eps"]
        size = math.prod(named["normalized_shape"])
        _replace(module, node, named["weight"], named["input"], eps, size)
    module.graph.eliminate_dead_code()
    module.recompile()


def _written_out(node: Any) -> tuple[Node, float] | None:
    """x and eps of x * rsqrt(mean(x ** 2) + eps), or of x / sqrt(...)."""
    is_division = node.target is aten.div.Tensor
    for x, root in (node.args, node.args[::-1])[: 1 if is_division else 2]:
        if not is_call(root, aten.sqrt.default if is_division else aten.rsqrt.default):
            continue
        total = root.args[0]
        if not is_call(total, aten.add.Tensor) or total.kwargs:
            continue
        mean, eps = total.args
        if is_call(mean, aten.mean.dim) and isinstance(eps, float) and eps >= 0:
            named, rank = named_arguments(mean), node.meta["val"].dim()
            is_of_rows = [axis % rank for axis in named["dim"] or ()] == [rank - 1]
            if is_of_rows and named["keepdim"] and _is_square(named["self"], x):
                return x, eps
    return None


def _is_square(node: Node, x: Node) -> bool:
    return (kind(node), node.args) in (("pow", (x, 2)), ("square", (x,)), ("mul", (x, x)))


def _with_weight(node: Node) -> tuple[Node, Node | None]:
    """The norm's last node, and its weight."""
    product = next(iter(node.users), node)
    if len(node.users) == 1 and product.target is aten.mul.Tensor:
        for other in product.all_input_nodes:
            if other.op == "get_attr" and other.meta["val"].shape == node.meta["val"].shape[-1:]:
                return product, other
    return node, None


def _replace(
    module: GraphModule, last: Node, weight: Node | None, x: Node, eps: float, size: int
) -> None:
    if float_reason(last) or {last.meta["val"].dtype, x.meta["val"].dtype} != {torch.float32}:
        return
    known = constant_value(module, weight) if weight else None
    terms = [1.0] * size if known is None else known.flatten().tolist()
    if not last.meta["val"].is_contiguous():
        loosen_views(module)
    layout = [x.meta["val"].numel() // size, 1, size, 1]
    with replacing(module, last) as add:
        result = add(NORMALIZE, x, layout, terms, [0.0] * size, eps, [1] * size)
        if weight and known is None:
            add(aten.mul.Tensor, result, weight)
