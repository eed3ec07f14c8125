"""Operators that only move elements, so that what is known of each element moves with it."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from armsdk.lower.graph import kinds
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.engine import is_any

aten = torch.ops.aten

CONCATENATIONS = kinds.families(kinds.CONCATENATIONS)
PADS = (aten.pad, aten.constant_pad_nd)
# These put one tensor into another.
WRITES = (
    *(aten.slice_scatter, aten.select_scatter, aten.index_put, aten.index_copy),
    *(aten.where.self, aten.where.ScalarSelf, aten.where.ScalarOther, aten.masked_fill),
)
_SPLITS = kinds.families(kinds.SPLITS)
_RESHAPES = (aten.view.default, aten._unsafe_view, aten.reshape)
_REARRANGEMENTS = (
    *kinds.families((kinds.MOVES | kinds.SPLITS | kinds.SHUFFLES) - {"view"}),
    *(*_RESHAPES, aten.t, aten.movedim, aten.moveaxis, aten.index.Tensor, aten.index_select),
    aten.flip,
)


def is_float32(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, Tensor) and value.dtype == torch.float32 and value.numel() > 0


def shape_of(node: Node) -> torch.Size:
    return torch.Size(map(int, node.meta["val"].shape))


def stored_value(module: GraphModule, node: Node) -> Tensor:
    value: Tensor = operator.attrgetter(str(node.target))(module)
    return value.detach()


def operands(node: Node) -> list[Node]:
    """The float tensors that it reads. An item of a split reads the tensor that is split."""
    return list(filter(is_float32, _call_of(node).all_input_nodes))


def readers(node: Node) -> list[Node]:
    return [x for user in node.users for x in (user.users if is_any(user, _SPLITS) else [user])]


def is_join(node: Node) -> bool:
    """Whether it puts tensors, or a tensor and a value, on one grid."""
    is_filled = is_any(node, PADS) and bool(named_arguments(node)["value"])
    return _is_quantized(node) and (is_filled or is_any(node, (*CONCATENATIONS, *WRITES)))


def is_move(node: Node) -> bool:
    """Whether each element of its result always comes from the same place."""
    call = _call_of(node)
    if not is_any(call, (*_REARRANGEMENTS, *CONCATENATIONS, *PADS, *WRITES)):
        return False
    arguments = named_arguments(call)
    if arguments.get("accumulate") or arguments.get("train") or not _is_quantized(node):
        return False
    others = [x for x in call.all_input_nodes if not is_float32(x)]
    return all(x.op == "get_attr" and not x.meta["val"].is_floating_point() for x in others)


def moved(
    module: GraphModule, node: Node, value_of: Callable[[Node], Tensor], fill: float | None = None
) -> Tensor:
    """Run a move on other tensors of the same shapes. `fill` replaces what it pads with."""
    call = _call_of(node)

    def value(x: Node) -> Tensor:
        return value_of(x) if is_float32(x) else stored_value(module, x)

    target: Any = aten.reshape.default if is_any(call, _RESHAPES) else call.target
    args, kwargs = map_arg((call.args, call.kwargs), value)
    if fill is not None and is_any(call, (*PADS, aten.where, aten.masked_fill)):
        named: Any = map_arg(named_arguments(call), value)
        if named.get("mode", "constant") == "constant":
            filled = {"self", "other", "value"}
            numbers = {
                name: fill for name in filled & named.keys() if not torch.is_tensor(named[name])
            }
            args, kwargs = tuple((named | numbers).values()), {}
    result = target(*args, **kwargs)
    found: Tensor = result if call is node else result[node.args[1]]
    return found


def reached(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """`starts`, and all that `following` leads to from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(following(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def _call_of(node: Node) -> Node:
    is_item = node.target is operator.getitem and is_any(node.all_input_nodes[0], _SPLITS)
    return node.all_input_nodes[0] if is_item else node


def _is_quantized(node: Node) -> bool:
    return is_float32(node) and not float_reason(node)
