"""Gives the quantizer the one spelling of abs that it knows.

The Arm backend computes abs in 32 bits, so the most negative code needs no special care.
"""

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.editing import calls

aten = torch.ops.aten


def canonicalize_abs(module: GraphModule) -> None:
    for node in calls(module, aten.absolute.default):
        node.target = aten.abs.default
    module.recompile()
