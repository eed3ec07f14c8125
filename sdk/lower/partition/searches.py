"""Cheaper ways to find the largest values. Like our kernels, each takes the first of equal ones."""

import operator
from typing import Any, cast

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import DEQUANTIZE, Inserter, calls, is_call
from armsdk.lower.graph.kinds import kind, named_arguments
from armsdk.lower.partition.moves_of_codes import shape_of

aten = torch.ops.aten

_FEWEST_SEARCHES = 32  # Fewer cost the CPU less than it takes to widen the NPU's results.
_LONGEST_SEARCH = 1 << 15
_CASTS = ("to", "_to", "_to_dim_order")  # As `kind` names them.


def search_codes(module: GraphModule) -> None:
    """An Ethos-U85 has argmax, if it takes codes and gives 32 bits or fewer."""
    for node in calls(module, aten.argmax.default):
        named = named_arguments(node)
        source, axis, shape = named["self"], named["dim"], shape_of(node)
        if not is_call(source, DEQUANTIZE) or axis is None or shape.numel() < _FEWEST_SEARCHES:
            continue
        if shape_of(source)[axis] > _LONGEST_SEARCH:
            continue
        add, search = Inserter(node, node), cast(Any, node.target)
        found = add(aten._to_copy.default, add(search, source.args[0], axis), dtype=torch.int32)
        found = add(aten.reshape.default, found, list(shape)) if named["keepdim"] else found
        for conversion in _casts_of(node):
            if _type_of(conversion) in (torch.int8, torch.uint8):
                conversion.update_arg(0, add(aten._to_copy.default, found, dtype=torch.int8))
            elif _type_of(conversion) == torch.int32:
                conversion.replace_all_uses_with(found)
        node.replace_all_uses_with(add(aten._to_copy.default, found, dtype=torch.int64))
    module.graph.eliminate_dead_code()


def _casts_of(indices: Node) -> list[Node]:
    """Also those after a cast to 32 bits, which come first."""
    casts = [user for user in indices.users if kind(user) in _CASTS]
    return [
        x
        for conversion in casts
        for x in (*_casts_of(conversion) * (_type_of(conversion) == torch.int32), conversion)
    ]


def _type_of(cast: Node) -> Any:
    return named_arguments(cast).get("dtype")


def shorten_sorts(module: GraphModule) -> None:
    """A sort of which only the first indices are read need not order the rest."""
    for node in calls(module, aten.sort.stable):
        named = named_arguments(node)
        items = [item for item in node.users if item.users]
        cuts = [cut for item in items for cut in item.users]
        if len(cuts) != 1 or items[0].args[1] != 1 or not is_call(cuts[0], aten.slice.Tensor):
            continue
        bounds: Any = named_arguments(cuts[0])
        rank, shape = len(shape_of(named["self"])), shape_of(cuts[0])
        is_same_axis = rank and not (bounds["dim"] - named["dim"]) % rank
        if is_same_axis and not bounds["start"] and bounds["step"] == 1:
            add = Inserter(node, node)
            settings = shape[named["dim"]], named["dim"], named["descending"]
            cuts[0].replace_all_uses_with(
                add(operator.getitem, add(aten.topk.default, named["self"], *settings), 1)
            )
    module.graph.eliminate_dead_code()
