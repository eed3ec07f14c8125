"""What a rewrite fixes for a node, such as its precision, whatever the options say.

A pin is an entry in the node's module stack, which every pass hands down to what it makes.
"""

import json
from collections.abc import Collection
from typing import Any

from torch.fx import Node

_WIDE = "armsdk_16_bits"
_FLOAT = "armsdk_float:"
_CONVERSION = "armsdk_conversion"
_RESCALE = "armsdk_rescale"
_RECODING = "armsdk_recoding:"


def pin_to_16_bits(node: Node) -> None:
    _pin(node, _WIDE)


def pin_to_float(node: Node, reason: str) -> None:
    """The node then runs on the CPU, and the report gives `reason`."""
    _pin(node, _FLOAT + reason)


def pin_to_conversion(node: Node, reason: str) -> None:
    """It is float, and takes an input unrounded even if other readers quantize that."""
    pin_to_float(node, reason)
    _pin(node, _CONVERSION)


def pin_rescale(node: Node) -> None:
    """A copy whose operand keeps a scale of its own."""
    _pin(node, _RESCALE)


def pin_recoding(node: Node, gain: Any, shift: Any) -> None:
    """Tells analysis that the node gives `x * gain + shift` in place of `x`. Both may be lists."""
    _pin(node, _RECODING + json.dumps([len(recodings(node)), gain, shift]))


def is_conversion(node: Node) -> bool:
    return _CONVERSION in _keys(node)


def is_rescaled(node: Node) -> bool:
    return _RESCALE in _keys(node)


def recodings(node: Node) -> list[list[Any]]:
    """Each gain and shift, in the order in which they apply."""
    keys = (key for key in _keys(node) if key.startswith(_RECODING))
    return [json.loads(key.removeprefix(_RECODING))[1:] for key in keys]


def is_pinned_to_16_bits(node: Node) -> bool:
    return _WIDE in _keys(node)


def float_reason(node: Node) -> str | None:
    return next((key.removeprefix(_FLOAT) for key in _keys(node) if key.startswith(_FLOAT)), None)


def _keys(node: Node) -> Collection[str]:
    return node.meta.get("nn_module_stack") or ()


def _pin(node: Node, key: str) -> None:
    stack = node.meta.get("nn_module_stack") or {"": ("", "")}
    node.meta["nn_module_stack"] = {**stack, key: next(reversed(stack.values()))}
