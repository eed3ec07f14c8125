"""Lets the heads that share keys and values read the cache itself, not a repeated copy of it."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import Replacement, calls, loosen_views
from armsdk.lower.graph.kinds import RESHAPES, kind, named_arguments
from armsdk.lower.rewrite.masks.attention import ATTENTION

aten = torch.ops.aten


def group_queries(module: GraphModule) -> None:
    """The queries of a group become more rows of one head."""
    masks: dict[tuple[Node, int], Node] = {}
    for node in calls(module, ATTENTION):
        named = named_arguments(node)
        query, mask = named["query"], named["attn_mask"]
        key, value = (_unrepeated(named[name]) for name in ("key", "value"))
        shape, shared = _shape(query), _shape(key)
        if len(shape) != 4 or _shape(value)[:-1] != shared[:-1] or named["is_causal"]:
            continue
        group, rest = divmod(shape[1], shared[-3]) if len(shared) == 4 else (1, 0)
        if group < 2 or rest or (mask and _shape(mask)[-3:-2] not in ((), (1,))):
            continue
        add = Replacement(module, node)
        if mask and _shape(mask)[-2:-1] not in ((), (1,)):
            if (mask, group) not in masks:
                masks[mask, group] = add(aten.cat.default, [mask] * group, -2)
            mask = masks[mask, group]
        rows = add(aten.reshape.default, query, [shape[0], shared[1], -1, shape[3]])
        heads = add(ATTENTION, rows, key, value, mask, named["dropout_p"], scale=named["scale"])
        node.replace_all_uses_with(add(aten.reshape.default, heads, list(_shape(node))))
        module.graph.erase_node(node)
        loosen_views(module)
    module.graph.eliminate_dead_code()
    module.recompile()


def _shape(node: Node) -> tuple[int, ...]:
    value: Tensor = node.meta["val"]
    return tuple(value.shape)


def _unrepeated(node: Any) -> Any:
    """x, if the node is x with each head repeated."""
    spread = _before_reshapes(node)
    if kind(spread) == "repeat_interleave" and named_arguments(spread).get("dim") in (1, -3):
        is_plain = spread is node and isinstance(spread.args[1], int)
        return spread.args[0] if is_plain and len(_shape(node)) == 4 else node
    if kind(spread) != "expand" or len(_shape(spread)) != 5:
        return node
    batch, heads, group, *rest = _shape(spread)
    if _shape(spread.args[0]) != (batch, heads, 1, *rest):
        return node
    source = spread.args[0]
    while _shape(source) != (batch, heads, *rest) and _only_reshapes(source):
        source = source.args[0]
    forms = (batch, heads, *rest), (batch, heads * group, *rest)
    return source if (_shape(source), _shape(node)) == forms else node


def _before_reshapes(node: Any) -> Any:
    while _only_reshapes(node):
        node = node.args[0]
    return node


def _only_reshapes(node: Any) -> bool:
    return kind(node) in RESHAPES or (
        kind(node) == "slice" and _shape(node) == _shape(node.args[0])
    )
