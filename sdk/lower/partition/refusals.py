"""Operators that the NPU leaves, and that no CPU kernel could run."""

from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.fx import Node

from armsdk.errors import InputError
from armsdk.lower.graph.origin import describe
from armsdk.lower.prepare.control_flow import loop_refusal


def check_cpu_operator(node: Node, reason: str) -> None:
    """`reason` says why the NPU does not take it."""
    target: Any = node.target
    if isinstance(target, HigherOrderOperator):
        raise loop_refusal(node, reason)
    if not hasattr(target, "to_out_variant"):
        return
    if torch.Tag.nondeterministic_seeded in target.tags:
        raise InputError(
            f"{describe(node)} draws random numbers, so no run could be compared with another. "
            "Leave it out in eval mode, or give the random values as an input."
        )
    try:
        target.to_out_variant()
    except RuntimeError:
        raise InputError(
            f"{describe(node)} runs neither on the NPU nor on the CPU, where an operator needs an "
            "overload with `out` arguments. Compute it with other operators, or define that "
            "overload and supply its kernel (see docs/cpu-kernels.md)."
        ) from None
