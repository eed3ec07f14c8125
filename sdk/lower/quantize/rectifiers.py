"""Keeps a ReLU whose scale has codes for negative values.

Arm drops a ReLU after a convolution and trusts the rescale to saturate at zero. That fails where
the ReLU shares its scale with signed values, as when both are concatenated.
"""

from typing import Any

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, Inserter, calls, is_call

aten = torch.ops.aten


def keep_rectifiers(module: GraphModule) -> None:
    """Quantize the layer's own result to the same scale, which makes the ReLU a clamp of codes."""
    for rectifier in calls(module, aten.relu.default, aten.hardtanh.default):
        layer, result = rectifier.all_input_nodes[0], next(iter(rectifier.users), rectifier)
        if layer.op != "call_function" or is_call(layer, DEQUANTIZE):
            continue
        if not is_call(result, QUANTIZE) or len(layer.users) > 1:
            continue
        grid: Any = result.args[1:]
        _, zero_point, _, _, dtype = grid
        if zero_point > torch.iinfo(dtype).min:
            call = Inserter(rectifier, layer)
            rectifier.update_arg(0, call(DEQUANTIZE, call(QUANTIZE, layer, *grid), *grid))
