"""Replaces operators that the NPU lacks with ones that it has, before quantization.

A rule is plain PyTorch code with the signature of the operator that it replaces. It is traced,
and whatever it computes from weights alone becomes new weights. It may return NotImplemented.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx

from armsdk.lower.graph.editing import Replacement, add_weight, constant_value, loosen_views
from armsdk.lower.graph.kinds import LAYERS, kind
from armsdk.lower.graph.pins import float_reason

Rules = Mapping[Any, Callable[..., Any]]
Test = Callable[[Node, Graph], bool]  # Of a call, and of what a rule makes of it.


class _DeclinedError(Exception):
    """The rule leaves this call as it is."""


def apply_rules(module: GraphModule, rules: Rules) -> None:
    rewrite_all(module, rules)
    module.graph.eliminate_dead_code()
    module.recompile()


def rewrite_all(module: GraphModule, rules: Rules, accepts: Test | None = None) -> None:
    """Rewrite until no rule applies, so that a rule may build on others."""
    node = next(iter(module.graph.nodes))
    while node.op != "output":
        before = node.prev
        is_cpu_layer = kind(node) in LAYERS and float_reason(node)  # The CPU takes any size.
        if (
            node.target in rules
            and not is_cpu_layer
            and rewrite_call(module, node, rules[node.target], accepts)
        ):
            node = before
        node = node.next


def copy_origin(source: Node, node: Node) -> None:
    """Reports then attribute `node` to the layer of `source`."""
    fields = ("nn_module_stack", "stack_trace")
    node.meta.update({key: source.meta[key] for key in fields if key in source.meta})


def is_any(node: Node, operators: tuple[Any, ...]) -> bool:
    """`operators` may hold single overloads, and whole families of them."""
    return node.target in operators or getattr(node.target, "overloadpacket", None) in operators


def rewrite_call(
    module: GraphModule, node: Node, rule: Callable[..., Any], accepts: Test | None = None
) -> bool:
    """Gives whether the rule took the call."""
    is_tuple = not isinstance(node.meta["val"], Tensor)
    operands = node.all_input_nodes
    try:
        piece = _trace(node, rule)
    except _DeclinedError:
        return False
    if accepts and not accepts(node, piece.graph):
        return False
    results: Any = piece.graph.output_node().args[0]
    # A rule gives None for a result that it cannot compute, such as indices.
    if is_tuple and any(user.users and results[user.args[1]] is None for user in node.users):
        return False

    results = _inline(module, node, piece, operands)
    for user in list(node.users) if is_tuple else ():
        user.replace_all_uses_with(results[user.args[1]] or node)
        module.graph.erase_node(user)
    if not is_tuple:
        node.replace_all_uses_with(results)
    module.graph.erase_node(node)
    loosen_views(module)
    return True


def _trace(node: Node, rule: Callable[..., Any]) -> GraphModule:
    operands = node.all_input_nodes

    def call(*tensors: Tensor) -> Any:
        tensor_of = dict(zip(operands, tensors, strict=True))
        args, kwargs = map_arg((node.args, node.kwargs), tensor_of.__getitem__)
        if (result := rule(*args, **kwargs)) is NotImplemented:
            raise _DeclinedError
        return result

    blanks = [torch.zeros(x.meta["val"].shape, dtype=x.meta["val"].dtype) for x in operands]
    with torch.no_grad():
        piece: GraphModule = make_fx(call, pre_dispatch=True)(*blanks)
    return piece


def _inline(module: GraphModule, node: Node, piece: GraphModule, operands: list[Node]) -> Any:
    add = Replacement(module, node)
    nodes = dict(zip(piece.graph.find_nodes(op="placeholder"), operands, strict=True))
    # The first operand is the data. Of the others only weights are worth a look.
    constants: dict[Node, Any] = {
        step: constant_value(module, operand)
        for step, operand in list(nodes.items())[1:]
        if operand.op == "get_attr"
    }

    def node_of(step: Node) -> Node:
        if step not in nodes:
            nodes[step] = add_weight(module, node, constants[step])
        return nodes[step]

    for step in piece.graph.nodes:
        if step.op == "get_attr":
            constants[step] = operator.attrgetter(step.target)(piece)
        elif step.op == "call_function" and constants.keys() >= set(step.all_input_nodes):
            args, kwargs = map_arg((step.args, step.kwargs), constants.__getitem__)
            constants[step] = step.target(*args, **kwargs)
        elif step.op == "call_function":
            args, kwargs = map_arg((step.args, step.kwargs), node_of)
            nodes[step] = add(step.target, *args, **kwargs)
    return map_arg(piece.graph.output_node().args[0], node_of)
