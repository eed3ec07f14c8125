"""Drops bookkeeping that no result depends on, such as each layer's copy of a position."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import calls

aten = torch.ops.aten


def drop_bookkeeping(module: GraphModule) -> None:
    """Edit a functional module."""
    graph, count = module.graph, len(module.graph.nodes)
    for check in calls(module, aten._assert_tensor_metadata.default):
        graph.erase_node(check)
    for copy in calls(module, aten.copy.default):
        source: Any = copy.args[1]
        is_whole = _is_integer(copy) or copy.all_input_nodes[0].op == "get_attr"
        if is_whole and isinstance(source, Node) and _form(source) == _form(copy):
            copy.replace_all_uses_with(source)
            graph.erase_node(copy)
    graph.eliminate_dead_code()
    _drop_unread_buffers(module)
    _merge_equal_calls(module)
    if len(graph.nodes) < count:
        graph.eliminate_dead_code()
        module.recompile()


def _is_integer(node: Node) -> bool:
    return getattr(node.meta.get("val"), "dtype", None) in (torch.int32, torch.int64)


def _form(node: Node) -> tuple[Any, ...]:
    return node.meta["val"].dtype, node.meta["val"].shape


def _drop_unread_buffers(module: GraphModule) -> None:
    stored = module.graph.find_nodes(op="get_attr")
    for write in calls(module, aten.copy_.default):
        buffer = write.all_input_nodes[0]
        if not write.users:
            users = {user for node in stored if node.target == buffer.target for user in node.users}
            if users == {write}:
                module.graph.erase_node(write)


def _merge_equal_calls(module: GraphModule) -> None:
    """A result stays a tensor of its own."""
    firsts: dict[str, Node] = {}
    for node in module.graph.nodes:
        if node.op == "call_function" and _is_integer(node) and not node.is_impure():
            first = firsts.setdefault(repr((node.target, node.args, node.kwargs)), node)
            if first is not node and not any(user.is_impure() for user in node.users):
                node.replace_all_uses_with(first)
                module.graph.erase_node(node)
