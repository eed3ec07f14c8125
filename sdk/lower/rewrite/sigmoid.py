"""Sigmoid as exp, add and reciprocal: the way round a table that is wrong."""

import math
from collections.abc import Iterable

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import Replacement, calls, replacing

aten = torch.ops.aten

# Beyond this, sigmoid is within a quarter of a 16-bit step of 0 or 1.
_SATURATION = math.log(2**18)


def canonicalize_sigmoid(module: GraphModule) -> None:
    for node in calls(module, aten.special_expit.default):
        node.target = aten.sigmoid.default
    module.recompile()


def sigmoids(module: GraphModule) -> list[Node]:
    return calls(module, aten.sigmoid.default)


def decompose_float_sigmoids(module: GraphModule) -> None:
    """reciprocal(exp(-x) + 1)."""
    for node in sigmoids(module):
        with replacing(module, node) as add:
            power = add(aten.exp.default, add(aten.neg.default, node.args[0]))
            add(aten.reciprocal.default, add(aten.add.Tensor, power, 1.0))
    module.recompile()


def decompose_sigmoids(module: GraphModule, nodes: Iterable[Node]) -> None:
    """exp(min(x, 0)) * reciprocal(1 + exp(-|x|)), whose pieces all lie between 0 and 2.

    The sum is taken as exp(min(x, 0)) + exp(min(-x, 0)), which is the same and needs no abs.
    A product of two branches cannot be folded back into one table.
    """
    for node in nodes:
        with replacing(module, node) as add:
            rising, falling = (_capped_exp(add, node.all_input_nodes[0], sign) for sign in (1, -1))
            total = add(aten.add.Tensor, rising, falling)
            add(aten.mul.Tensor, rising, add(aten.reciprocal.default, total))
    module.recompile()


def _capped_exp(add: Replacement, x: Node, sign: int) -> Node:
    # Even with a sign of 1 the product is needed: it gets a scale of its own, so that the table
    # spans only the range of the clamp.
    factor = torch.full([1] * x.meta["val"].dim(), float(sign))
    signed = add(aten.mul.Tensor, x, add.constant(factor))
    return add(aten.exp.default, add(aten.clamp.default, signed, -_SATURATION, 0.0))
