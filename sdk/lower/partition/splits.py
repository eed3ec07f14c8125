"""Lets each piece of a split join the region of its own reader.

A split is one node, and so in one region. If the CPU works between the readers of two pieces,
those lie in different regions, and one of them would be handed floats.
"""

from collections.abc import Iterable

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import DEQUANTIZE, calls, is_call

aten = torch.ops.aten

_SPLITS = (aten.split_with_sizes_copy.default, aten.split_copy.Tensor)
_SLICE = aten.slice_copy.Tensor


def has_torn_split(left_on_cpu: Iterable[Node]) -> bool:
    cuts = (node for node in left_on_cpu if any(is_call(node, x) for x in (*_SPLITS, _SLICE)))
    return any(is_call(cut.args[0], DEQUANTIZE) for cut in cuts)


def separate_pieces(module: GraphModule) -> None:
    """Make each piece a slice with a dequantize of its own."""
    graph = module.graph
    for split in calls(module, *_SPLITS):
        source, _, axis = (*split.args, 0)[:3]
        lengths = [piece.shape[axis] for piece in split.meta["val"]]
        for item in list(split.users):
            index: int = item.args[1]  # type: ignore[assignment]
            start = sum(lengths[:index])
            item.target, item.args = _SLICE, (source, axis, start, start + lengths[index])
            item.meta = split.meta | {"val": item.meta["val"]}
        graph.erase_node(split)
    for piece in calls(module, _SLICE):
        source = piece.all_input_nodes[0]
        if is_call(source, DEQUANTIZE) and len(source.users) > 1:
            with graph.inserting_before(piece):
                piece.update_arg(0, graph.node_copy(source))
