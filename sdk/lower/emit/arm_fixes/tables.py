"""Keeps a table right at the edge of its function's domain.

Rounding can carry a valid input just outside, as with acosh(1). Arm's table holds a NaN there,
which becomes the code in the middle of the range.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from armsdk.lower.graph.internals import arm_passes

_DOMAIN_ENDS = (-1, 0, 1)


class InsertTableOpsPass(arm_passes.InsertTableOpsPass):  # type: ignore[misc]
    def generate_table_values(
        self, torch_op: Callable[[Tensor], Tensor], in_quantargs: Any, out_quantargs: Any
    ) -> Any:
        extended = partial(_nearest_defined, torch_op)
        return super().generate_table_values(extended, in_quantargs, out_quantargs)


def _nearest_defined(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    points = torch.cat([x, x.new_tensor(_DOMAIN_ENDS)])
    defined = points[function(points).isfinite()]
    values = function(x)
    if not len(defined):
        return values
    return values.where(~values.isnan(), function(x.clamp(defined.min(), defined.max())))
