"""Corrections to the passes that Arm runs before annotation."""

from typing import Any

import torch
from torch.fx import GraphModule

from armsdk.lower.graph.internals import arm_passes
from armsdk.lower.rewrite.engine import is_any

aten = torch.ops.aten

# Their infinity is the order of a norm, or stands for no bound.
_INFINITY_IS_A_SETTING = (
    *(aten.cdist, aten.dist, aten.linalg_matrix_norm, aten.linalg_norm, aten.linalg_vector_norm),
    *(aten.norm, aten.pairwise_distance, aten.renorm, aten.clamp, aten.hardtanh),
)
# The position of the operand that must be int64.
_LONG_OPERANDS = {
    aten.index_copy.default: 2,
    aten.index_fill.int_Scalar: 2,
    aten.index_fill.int_Tensor: 2,
    aten.max_unpool2d.default: 1,
    aten.max_unpool3d.default: 1,
    aten.put.default: 1,
    aten.take.default: 1,
    aten.take_along_dim.default: 1,
}


class _FiniteValues(arm_passes.ReplaceInfAndLimitValuesPass):  # type: ignore[misc]
    """Arm writes 255 in place of every infinite argument, whatever it means."""

    def call(self, module: GraphModule) -> Any:
        kept = {x: x.args for x in module.graph.nodes if is_any(x, _INFINITY_IS_A_SETTING)}
        result = super().call(module)
        for node, args in kept.items():
            node.args = args
        module.recompile()
        return result


def corrected(stock: Any) -> Any:
    if isinstance(stock, arm_passes.ReplaceInfAndLimitValuesPass):
        return _FiniteValues(stock.neg_inf, stock.pos_inf, tfa_pass=True)
    if isinstance(stock, arm_passes.InsertInt32CastsAfterInt64PlaceholdersPass):
        more = {target: (position,) for target, position in _LONG_OPERANDS.items()}
        stock.I64_INPUT_ARG_POSITIONS = stock.I64_INPUT_ARG_POSITIONS | more
    return stock
