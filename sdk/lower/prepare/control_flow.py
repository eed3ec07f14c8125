"""Makes branches and loops straight-line code, which every later stage treats like any other.

Both sides of a branch run, and `where` selects. A loop is unrolled if its length is fixed.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg
from torchao.quantization.pt2e.utils import get_new_attr_name_with_prefix

from armsdk.errors import InputError
from armsdk.lower.graph.branches import mark_selection
from armsdk.lower.graph.capture import blank_inputs, export, flat_module
from armsdk.lower.graph.editing import Inserter, calls, constant_value
from armsdk.lower.graph.origin import describe
from armsdk.lower.graph.varying import varying_nodes

aten, higher_order = torch.ops.aten, torch.ops.higher_order

_MOST_STEPS = 256


class _UnboundedError(Exception):
    """The number of steps depends on the data, or is too large."""


def flatten_control_flow(module: GraphModule) -> GraphModule:
    """Gives `module` itself if it has none. Other loops stay, for an NPU that can run them."""
    kept: set[Node] = set()
    changed = False
    while remaining := [node for node in calls(module, *_EXPANSIONS) if node not in kept]:
        node = remaining[0]
        before = node.prev
        try:
            results = _EXPANSIONS[node.target](_Inliner(module, node), *node.args)
        except _UnboundedError:
            kept.add(node)
            while node.prev is not before:
                module.graph.erase_node(node.prev)
            continue
        for item in list(node.users):
            item.replace_all_uses_with(results[item.args[1]])
            module.graph.erase_node(item)
        module.graph.erase_node(node)
        changed = True
    if not changed:
        return module
    module.graph.eliminate_dead_code()
    return flat_module(export(module, blank_inputs(module)))  # Gives the new nodes their shapes.


def loop_refusal(loop: Node, reason: str) -> InputError:
    """`reason` says why the NPU does not take it."""
    return InputError(
        f"{describe(loop)} would run on the CPU, where firmware has no branches or loops: "
        f"{reason} Give the loop a fixed number of steps, at most {_MOST_STEPS}, and keep its "
        "state with torch.where once it has ended."
    )


class _Inliner(Inserter):
    def __init__(self, module: GraphModule, node: Node) -> None:
        super().__init__(node, node)
        self._module = module

    def inline(self, function: Node, *operands: Any) -> Any:
        """Add the nodes of a branch or a body, and give what it returns."""
        body = operator.attrgetter(str(function.target))(self._module)
        values = dict(zip(body.graph.find_nodes(op="placeholder"), operands, strict=True))
        for node in body.graph.nodes:
            if node.op == "get_attr":
                values[node] = self.attribute(operator.attrgetter(node.target)(body))
            elif node.op == "call_function":
                with self._module.graph.inserting_before(self._before):
                    values[node] = self._module.graph.node_copy(node, values.__getitem__)
                values[node].meta = self._origin | node.meta
        return map_arg(body.graph.output_node().args[0], values.__getitem__)

    def attribute(self, value: Tensor | GraphModule) -> Node:
        name = get_new_attr_name_with_prefix("_inlined_")(self._module)
        if isinstance(value, Tensor):
            self._module.register_buffer(name, value.detach())
        else:
            self._module.add_module(name, value)
        with self._module.graph.inserting_before(self._before):
            return self._module.graph.get_attr(name)

    def known(self, node: Any) -> Any:
        """The value of what depends on no input and no state, or else None."""
        if not isinstance(node, Node):
            return node
        return None if node in varying_nodes(self._module) else constant_value(self._module, node)

    def folded(self, node: Any) -> Any:
        """A counter becomes a constant in each step, not an ever longer sum."""
        value = self.known(node)
        return self.attribute(value) if isinstance(value, Tensor) else node


def _branch(add: _Inliner, condition: Any, yes: Node, no: Node, operands: Sequence[Node]) -> Any:
    if (taken := add.known(condition)) is not None:
        return add.inline(yes if taken else no, *operands)
    if condition.meta["val"].dtype != torch.bool:
        condition = add(aten.ne.Scalar, condition, 0)
    condition = add(aten.reshape.default, condition, [])
    pairs = zip(add.inline(yes, *operands), add.inline(no, *operands), strict=True)
    return [mark_selection(add(aten.where.self, condition, *pair)) for pair in pairs]


def _loop(add: _Inliner, test: Node, body: Node, state: Sequence[Any], fixed: Sequence[Any]) -> Any:
    for _ in range(_MOST_STEPS + 1):
        goes_on = add.known(add.inline(test, *state, *fixed))
        if goes_on is None:
            break
        if not goes_on:
            return state
        state = list(map(add.folded, add.inline(body, *state, *fixed)))
    raise _UnboundedError


def _scan(
    add: _Inliner, body: Node, state: Sequence[Node], rows: Sequence[Node], fixed: Sequence[Any]
) -> Any:
    if (count := len(rows[0].meta["val"])) > _MOST_STEPS:
        raise _UnboundedError
    steps = []
    for index in range(count):
        items = [add(aten.select.int, tensor, 0, index) for tensor in rows]
        results = add.inline(body, *state, *items, *fixed)
        state, outputs = results[: len(state)], results[len(state) :]
        steps.append(outputs)
    return [*state, *(add(aten.stack.default, list(x)) for x in zip(*steps, strict=True))]


def _map(add: _Inliner, body: Node, rows: Sequence[Node], fixed: Sequence[Any]) -> Any:
    return _scan(add, body, [], rows, fixed)


_EXPANSIONS: dict[Any, Any] = {
    higher_order.cond: _branch,
    higher_order.while_loop: _loop,
    higher_order.scan: _scan,
    higher_order.map_impl: _map,
}
