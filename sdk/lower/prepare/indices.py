"""Makes constant indices count from the start, as the NPU does."""

from typing import Any

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.editing import add_weight, calls, constant_value
from armsdk.lower.graph.varying import varying_nodes

aten = torch.ops.aten


def wrap_constant_indices(module: GraphModule) -> None:
    """x[[-1, 0]] becomes x[[3, 0]] if x has four rows."""
    varying, changed = varying_nodes(module), False
    for node in calls(module, aten.index.Tensor, aten.index_put.default):
        arguments: Any = node.args
        shape, indices = arguments[0].meta["val"].shape, list(arguments[1])
        # A mask may span several axes, and is never given to the NPU as an index.
        if any(x and x.meta["val"].dtype in (torch.bool, torch.uint8) for x in indices):
            continue
        for axis, index in enumerate(indices):
            value = constant_value(module, index) if index and index not in varying else None
            if value is not None and (value < 0).any():
                indices[axis] = add_weight(module, node, value + (value < 0) * int(shape[axis]))
                changed = True
        node.update_arg(1, indices)
    if changed:
        module.graph.eliminate_dead_code()
        module.recompile()
