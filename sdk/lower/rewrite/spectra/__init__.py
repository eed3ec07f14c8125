"""Fourier transforms and complex tensors, as real arithmetic.

Each rule gives its result as complex(real, imaginary), which the next one takes apart again.
"""

from typing import cast

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from armsdk.errors import InputError
from armsdk.lower.graph.editing import calls, is_call
from armsdk.lower.graph.origin import describe, source_line
from armsdk.lower.graph.pins import pin_to_16_bits
from armsdk.lower.rewrite.constants import fold_constants
from armsdk.lower.rewrite.engine import apply_rules
from armsdk.lower.rewrite.spectra import arithmetic, transforms
from armsdk.lower.rewrite.spectra.squares import skip_squared_roots

aten = torch.ops.aten

_PARTS = (aten.real.default, aten.imag.default)


def use_real_arithmetic(module: GraphModule) -> None:
    """Raises if a complex tensor is left."""
    found = calls(module, *transforms.RULES)
    if not found and not any(map(_is_complex, module.graph.nodes)):
        return
    for transform in found:
        pin_to_16_bits(transform)
    apply_rules(module, {**transforms.RULES, **arithmetic.RULES})
    for part in calls(module, *_PARTS):
        if is_call(pair := part.all_input_nodes[0], aten.complex.default):
            part.replace_all_uses_with(cast(Node, pair.args[_PARTS.index(part.target)]))
    for node in calls(module, aten._assert_tensor_metadata.default):
        module.graph.erase_node(node)
    module.graph.eliminate_dead_code()
    fold_constants(module)
    skip_squared_roots(module)
    _refuse_complex_tensors(module)


def _refuse_complex_tensors(module: GraphModule) -> None:
    way_out = "Give its parts instead, as torch.view_as_real does."
    for node in filter(_is_complex, module.graph.nodes):
        if node.op == "placeholder":
            raise InputError(
                f"The input {node.name} is complex, and firmware has no such type. {way_out}"
            )
        for user in node.users:
            if user.op == "output":
                raise InputError(
                    f"The model returns a complex tensor ({source_line(node)}), and firmware has "
                    f"no such type. {way_out}"
                )
        if node.op == "call_function" and node.target is not aten.complex.default:
            _refuse(node)
        for user in node.users:
            if user.target not in _PARTS:
                _refuse(user)


def _refuse(node: Node) -> None:
    if node.target in transforms.RULES:
        raise InputError(
            f"{describe(node)} transforms more than {transforms.MOST_POINTS:,} points at once, "
            "which is the limit. Use shorter frames, or compute the transform before the model."
        )
    raise InputError(
        f"{describe(node)} is an operator on complex tensors that armsdk has no real form of. "
        "Apply it to the .real and .imag parts, or to the magnitude from .abs()."
    )


def _is_complex(node: Node) -> bool:
    values = pytree.tree_leaves(node.meta.get("val")) if node.op != "output" else ()
    return any(isinstance(value, Tensor) and value.is_complex() for value in values)
