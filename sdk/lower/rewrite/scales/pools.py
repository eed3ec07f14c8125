"""Pools and resizes, which a scale and a shift of each channel pass through unchanged."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from armsdk.lower.graph import kinds
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.moves import is_float32, shape_of

aten = torch.ops.aten

_POOLS = kinds.families(kinds.POOLS | {"amax", "mean"})


def is_pool(node: Node) -> bool:
    is_float = all(map(is_float32, (node, *node.all_input_nodes))) and not float_reason(node)
    return is_any(node, _POOLS) and len(node.all_input_nodes) == 1 and is_float


def run_on(node: Node, values: Tensor) -> Tensor:
    """An operator of one operand, on other values."""
    values = values.double().expand(shape_of(node.all_input_nodes[0]))
    target: Any = node.target
    args, kwargs = map_arg((node.args, node.kwargs), lambda _: values)
    result: Tensor = target(*args, **kwargs)
    return result


def pooled_labels(pool: Node, labels: Tensor) -> Tensor | None:
    """The label of each result. None if it combines several labels, or padding."""
    labels = labels.double()
    result, level = run_on(pool, labels), run_on(pool, torch.ones(()))
    deviations = (
        level - 1,
        run_on(pool, -labels) + result,
        run_on(pool, labels.square()) - result.square(),
    )
    return result.round().long() if all(x.abs().max() < 2**-20 for x in deviations) else None
