"""Gives a sigmoid or tanh a table of the range in which it changes, and not of all its input."""

from collections.abc import Iterable
from typing import Any, cast

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, Replacement, calls

aten = torch.ops.aten

# Beyond this, each is as good as constant in float32.
_LIMITS: dict[Any, float] = {aten.sigmoid.default: 16.0, aten.tanh.default: 8.0}
_TOO_WIDE = 4  # Times the limit. A 16-bit table then errs by a thousandth.


def curves(module: GraphModule) -> list[Node]:
    return calls(module, *_LIMITS)


def is_coarse(curve: Node) -> bool:
    """In a quantized graph."""
    source = curve.all_input_nodes[0]
    if source.target is not DEQUANTIZE:
        return False
    scale, zero_point, least, most = cast(Any, source.args[1:5])
    reach = scale * max(most - zero_point, zero_point - least)
    return bool(reach > _TOO_WIDE * _LIMITS[curve.target])


def clamp_inputs(module: GraphModule, chosen: Iterable[Node]) -> None:
    for curve in chosen:
        add, x, limit = Replacement(module, curve), curve.all_input_nodes[0], _LIMITS[curve.target]
        # A clamp shares the scale of its operand, and a product has one of its own.
        if len(x.users) > 1 or kinds.kind(x) not in kinds.LAYERS | {"add", "mul", "sub"}:
            x = add(aten.mul.Tensor, x, add.constant(torch.ones([1] * x.meta["val"].dim())))
        curve.update_arg(0, add(aten.clamp.default, x, -limit, limit))
    module.recompile()
