"""Operators that scale and shift each element by constants."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.moves import is_float32, shape_of, stored_value

aten = torch.ops.aten

_ARITHMETIC = (aten.add, aten.sub, aten.rsub, aten.mul, aten.div.Tensor, aten.div.Scalar, aten.neg)


@dataclass(frozen=True)
class Affine:
    """`source * gain + shift`, in the shape of `source`."""

    source: Node
    gain: Tensor
    shift: Tensor


def affine_of(module: GraphModule, node: Node) -> Affine | None:
    if not is_any(node, (*_ARITHMETIC, aten.conv2d.default)) or float_reason(node):
        return None
    sources = [x for x in node.all_input_nodes if x.op != "get_attr"]
    if len(sources) != 1 or not all(map(is_float32, (node, *node.all_input_nodes))):
        return None
    (source,) = sources
    if shape_of(source) != shape_of(node) or node.args.count(source) != 1:
        return None
    named = {
        name: stored_value(module, x) if isinstance(x, Node) and x is not source else x
        for name, x in named_arguments(node).items()
    }
    terms = _of_norm(named, source) if is_any(node, (aten.conv2d,)) else _of_arithmetic(node, named)
    if terms is None:
        return None
    gain, shift = (torch.as_tensor(x, dtype=torch.float64) for x in terms)
    return Affine(source, gain, shift) if (gain.sum() + shift.sum()).isfinite() else None


def _of_norm(named: dict[str, Any], source: Node) -> tuple[Any, Any] | None:
    """A batch norm has become a depthwise convolution of one tap."""
    weight, bias = named["weight"], named["bias"]
    if named["input"] is not source or weight.numel() != named["groups"] or any(named["padding"]):
        return None
    return weight.reshape(-1, 1, 1), 0 if bias is None else bias.reshape(-1, 1, 1)


def _of_arithmetic(node: Node, named: dict[str, Any]) -> tuple[Any, Any] | None:
    if is_any(node, (aten.neg,)):
        return -1, 0
    is_first = isinstance(named["self"], Node)
    constant = torch.as_tensor(named["other" if is_first else "self"], dtype=torch.float64)
    if is_any(node, (aten.mul,)):
        return constant, 0
    if is_any(node, (aten.div,)):
        return (1 / constant, 0) if is_first else None
    alpha = named["alpha"]
    factors = {aten.add: (1, alpha), aten.sub: (1, -alpha), aten.rsub: (-alpha, 1)}
    first, second = next(pair for kind, pair in factors.items() if is_any(node, (kind,)))
    return (first, second * constant) if is_first else (second, first * constant)
