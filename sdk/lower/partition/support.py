"""Operators that Arm's checks let through, and that the NPU would get wrong."""

from collections.abc import Collection
from typing import Any

import torch
from executorch.backends.arm.constants import DQ_OPS
from torch.fx import Node

from armsdk.lower.graph.editing import is_call

aten = torch.ops.aten

_MOST_PADDING = 127


def reason_against(node: Node, state: Collection[str], has_floats: bool) -> str | None:
    """`state` names the buffers that change. `has_floats` is for TOSA's float profile."""
    operands = node.all_input_nodes
    # Arm's check takes every buffer for a constant, which it could narrow to 32 bits.
    if any(x.name in state and x.meta["val"].dtype == torch.int64 for x in operands):
        return "It reads int64 state."
    if has_floats:
        return None
    # Arm's x - floor(x / y) * y rounds the quotient.
    if is_call(node, aten.remainder.Tensor):
        return "A quantized quotient would leave it mostly noise."
    # Arm would take the integers for codes on the scale of the other operand.
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    if (
        is_pointwise
        and any(x.target in DQ_OPS for x in operands)
        and any(map(_is_integer, operands))
    ):
        return "It combines integers with quantized values."
    # Arm makes it a convolution that is padded by its whole length.
    axis: Any = node.args[1] if is_call(node, aten.cumsum.default) else None
    if axis is not None and node.meta["val"].size(axis) - 1 > _MOST_PADDING:
        return f"The NPU sums up at most {_MOST_PADDING + 1} elements in a row."
    return None


def _is_integer(node: Node) -> bool:
    dtype = getattr(node.meta.get("val"), "dtype", torch.bool)
    return not dtype.is_floating_point and dtype != torch.bool
