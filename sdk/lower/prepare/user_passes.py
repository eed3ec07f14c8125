"""Runs the user's own graph passes, before quantization."""

from collections.abc import Callable, Sequence

import torch
from torch.fx import GraphModule
from torch.fx.passes.infra.pass_base import PassResult

from armsdk.errors import InputError
from armsdk.lower.graph.capture import blank_inputs, export, flat_module
from armsdk.lower.graph.editing import results_of
from armsdk.lower.graph.failures import explained

UserPass = Callable[[GraphModule], GraphModule | PassResult | None]


def run_user_passes(module: GraphModule, passes: Sequence[UserPass]) -> GraphModule:
    """Each pass may edit the module in place or return another, but must keep its interface."""
    for user_pass in passes:
        name = getattr(user_pass, "__name__", type(user_pass).__name__)
        before, inputs = _interface(module), blank_inputs(module)
        with explained(f"The pass {name} failed"):
            result = user_pass(module)
        edited = result.graph_module if isinstance(result, PassResult) else result
        if not isinstance(edited, GraphModule | None):
            raise InputError(
                f"The pass {name} returned {type(edited).__name__}. "
                "It must return a GraphModule, or None after editing the one that it was given."
            )
        with explained(f"The graph that the pass {name} left does not export"):
            # This gives new nodes their shapes, and turns any modules into ATen operators.
            module = flat_module(export(module if edited is None else edited, inputs))
        if (after := _interface(module)) != before:
            raise InputError(
                f"The pass {name} changed the model's inputs or outputs from {before} to {after}."
            )
    return module


def _interface(module: GraphModule) -> str:
    def listed(nodes: Sequence[torch.fx.Node]) -> str:
        values = [node.meta["val"] for node in nodes]
        return ", ".join(f"{value.dtype}{list(value.shape)}" for value in values)

    outputs = results_of(module.graph)
    return f"({listed(module.graph.find_nodes(op='placeholder'))}) -> ({listed(outputs)})"
