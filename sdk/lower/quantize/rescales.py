"""Adds the rescale that Arm leaves out after an operator that only moves or negates codes.

Such an operator has a scale of its own, which usually comes out as that of its operand. It does not
where the operand or the result shares a scale with other tensors, as in a concatenation.
"""

from typing import Any

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, Inserter, calls, is_call

aten = torch.ops.aten

_MOVES = (aten.movedim.int, aten.movedim.intlist, aten.moveaxis.int, aten.moveaxis.intlist)


def add_missing_rescales(module: GraphModule) -> None:
    """Not for an error within one step: users hold golden outputs of such models."""
    for node in calls(module, aten.neg.default, *_MOVES):
        source, result = node.all_input_nodes[0], next(iter(node.users), node)
        if not is_call(source, DEQUANTIZE) or not is_call(result, QUANTIZE):
            continue
        grids: Any = source.args[1:], result.args[1:]
        (scale, zero_point, least, most, dtype), (new_scale, new_zero_point, *_) = grids
        if node.target in _MOVES:
            sign, offset = 1, zero_point - new_zero_point
        else:
            sign, offset = -1, 0  # TOSA's negation does apply both zero points.
        ends = (sign * (code - zero_point) for code in (least, most))
        if max(abs(end * (1 - scale / new_scale) + offset) for end in ends) > 1:
            exact = scale, zero_point if sign > 0 else least + most - zero_point, least, most, dtype
            call = Inserter(result, node)
            result.update_arg(0, call(DEQUANTIZE, call(QUANTIZE, node, *exact), *exact))
