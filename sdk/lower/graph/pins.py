"""Precisions that a rewrite fixes for a node, whatever the options say.

A pin is an entry in the node's module stack, which every pass hands down to what it makes.
"""

from torch.fx import Node

_WIDE = "armsdk_16_bits"
_FLOAT = "armsdk_float:"


def pin_to_16_bits(node: Node) -> None:
    _pin(node, _WIDE)


def pin_to_float(node: Node, reason: str) -> None:
    """The node then runs on the CPU, and the report gives `reason`."""
    _pin(node, _FLOAT + reason)


def is_pinned_to_16_bits(node: Node) -> bool:
    return _WIDE in (node.meta.get("nn_module_stack") or ())


def float_reason(node: Node) -> str | None:
    keys = node.meta.get("nn_module_stack") or ()
    return next((key.removeprefix(_FLOAT) for key in keys if key.startswith(_FLOAT)), None)


def _pin(node: Node, key: str) -> None:
    stack = node.meta.get("nn_module_stack") or {"": ("", "")}
    node.meta["nn_module_stack"] = {**stack, key: next(reversed(stack.values()))}
