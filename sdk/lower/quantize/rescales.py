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
    for node in calls(module, aten.neg.default, *_MOVES):
        source, result = node.all_input_nodes[0], next(iter(node.users), node)
        if not is_call(source, DEQUANTIZE) or not is_call(result, QUANTIZE):
            continue
        grids: Any = source.args[1:], result.args[1:]
        (scale, zero_point, least, most, dtype), (new_scale, new_zero_point, *_) = grids
        is_move = node.target in _MOVES
        # TOSA's negation does apply both zero points.
        if scale != new_scale or (is_move and zero_point != new_zero_point):
            exact = scale, zero_point if is_move else least + most - zero_point, least, most, dtype
            call = Inserter(result, node)
            result.update_arg(0, call(DEQUANTIZE, call(QUANTIZE, node, *exact), *exact))
