"""Operators that lowering would get wrong, or fail on without naming the cause."""

import torch
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from armsdk.errors import InputError
from armsdk.lower.graph.editing import calls
from armsdk.lower.graph.origin import describe
from armsdk.lower.graph.varying import varying_nodes

aten = torch.ops.aten


def check_operators(module: GraphModule) -> None:
    for node in calls(module, aten.item.default, aten._local_scalar_dense.default):
        raise InputError(
            f"{describe(node)} turns a tensor into a Python number, which firmware cannot do. "
            "Compute with the tensor itself."
        )
    for node in filter(varying_nodes(module).__contains__, module.graph.nodes):
        values = pytree.tree_leaves(node.meta.get("val"))
        sizes = (size for x in values if isinstance(x, torch.Tensor) for size in x.shape)
        if node.op == "call_function" and free_unbacked_symbols(tuple(sizes)):
            raise InputError(
                f"The shape that {describe(node)} gives depends on the data, and firmware has "
                "fixed buffers. Keep the shape: use torch.where, a mask or topk."
            )
    for node in calls(module, aten.as_strided.default):
        # Lowering makes every view a dense copy, which changes what strides would reach.
        source = node.all_input_nodes[0].meta["val"]
        if not source.is_contiguous() or source.storage_offset():
            raise InputError(
                f"{describe(node)} reads the memory behind a view. Call .clone() with "
                "memory_format=torch.contiguous_format first, and give strides for that."
            )
