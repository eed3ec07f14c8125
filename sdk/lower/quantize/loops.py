"""Loops whose length depends on the data. Only an Ethos-U85 runs them, on an integer test."""

from typing import Any

import torch
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from torch.fx import GraphModule

from armsdk.lower.graph.editing import calls
from armsdk.lower.graph.kinds import is_float
from armsdk.lower.prepare.control_flow import loop_refusal


def check_loops(module: GraphModule, spec: ArmCompileSpec) -> None:
    """For a module that Arm's passes have decomposed."""
    for loop in calls(module, torch.ops.higher_order.while_loop):
        test: Any = module.get_submodule(str(loop.all_input_nodes[0].target))
        if not spec.tosa_spec.support_extension("cf"):
            raise loop_refusal(loop, "This NPU has none either.")
        if any(is_float(node) and node.users for node in test.graph.nodes):
            raise loop_refusal(loop, "Its end depends on float values.")
        if any(result.meta["val"].dim() for result in test.graph.output_node().all_input_nodes):
            raise loop_refusal(loop, "The Arm backend cannot compare its counter with a number.")
