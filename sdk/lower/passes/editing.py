"""Helpers for passes that replace one node of an ATen graph with several."""

import copy
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

_ORIGIN_KEYS = ("nn_module_stack", "stack_trace", "custom")


class Replacement:
    """Adds nodes that keep the module name and source line of the node that they replace."""

    def __init__(self, module: GraphModule, node: Node) -> None:
        self._module = module
        self._node = node
        self._fake_mode = node.all_input_nodes[0].meta["val"].fake_mode

    def __call__(self, target: Any, *args: Any) -> Node:
        with self._fake_mode:
            value = target(*map_arg(args, lambda node: node.meta["val"]))
        return self._describe(self._module.graph.call_function(target, args), value)

    def scalar(self, number: float, like: Node) -> Node:
        """A constant that the quantizer can annotate, which a Python number is not."""
        value = like.meta["val"]
        tensor = torch.full([1] * value.dim(), number, dtype=value.dtype)
        name = f"_{like.name}_scalar"
        self._module.register_buffer(name, tensor)
        fake = self._fake_mode.from_tensor(tensor, static_shapes=True)
        return self._describe(self._module.graph.get_attr(name), fake)

    def _describe(self, node: Node, value: Tensor) -> Node:
        origin = self._node.meta
        node.meta = {key: copy.copy(origin[key]) for key in _ORIGIN_KEYS if key in origin}
        node.meta["val"] = value
        return node


@contextmanager
def replacing(module: GraphModule, node: Node) -> Iterator[Replacement]:
    """Add nodes in place of `node`. The last one takes over its users."""
    with module.graph.inserting_before(node):
        yield Replacement(module, node)
    node.replace_all_uses_with(node.prev)
    module.graph.erase_node(node)


def calls(module: GraphModule, *targets: Any) -> list[Node]:
    return [node for node in module.graph.nodes if node.target in targets]


def is_written(node: Node) -> bool:
    """Whether an in-place operator changes this tensor, or a view of it."""
    for user in node.users:
        alias = _first_argument_alias(user) if user.args[:1] == (node,) else None
        if alias is not None and alias.is_write:
            return True
        if (alias is not None or user.target is operator.getitem) and is_written(user):
            return True
    return False


def make_out_of_place(module: GraphModule, in_place: Any, plain: Any) -> None:
    """Use `plain` for `in_place` wherever nothing else can see the tensor that it changes."""
    for node in calls(module, in_place):
        source = node.all_input_nodes[0]
        while len(source.users) == 1 and _first_argument_alias(source) is not None:
            source = source.all_input_nodes[0]
        is_fresh = hasattr(source.target, "_schema") and _first_argument_alias(source) is None
        if is_fresh and len(source.users) == 1:
            node.target = plain


def constant_value(module: GraphModule, node: Node) -> Tensor | None:
    """The value of a node that depends on no input and no state."""
    if node.op == "placeholder" or node.is_impure() or is_written(node):
        return None
    values = {}
    for source in node.all_input_nodes:
        values[source] = constant_value(module, source)
        if values[source] is None:
            return None
    interpreter = torch.fx.Interpreter(module)
    interpreter.env = values
    with torch.no_grad():
        value: Tensor = interpreter.run_node(node)
    return value


def _first_argument_alias(node: Node) -> Any:
    schema = getattr(node.target, "_schema", None)
    return schema.arguments[0].alias_info if schema and schema.arguments else None
