"""Keeps a comparison, maximum or minimum of very unequal scales within 32 bits.

Arm brings both operands to the finer scale, at which the larger one can overflow.
"""

from collections.abc import Collection
from typing import Any

import torch

from armsdk.lower.graph.internals import QuantArgs, RescalePass, dialects

_aten = dialects.edge.aten
_COMPARISONS = (
    *(operator.Tensor for operator in (_aten.eq, _aten.ge, _aten.gt, _aten.le, _aten.lt)),
    _aten.maximum.default,
    _aten.minimum.default,
)
_SPARE_BITS = {torch.int8: 20, torch.int16: 13}


class InsertRescaleInt32Pass(RescalePass):
    def least_scale(self, target: Any, inputs: Collection[QuantArgs]) -> float:
        if target not in _COMPARISONS or any(x.dtype not in _SPARE_BITS for x in inputs):
            return 0
        return float(max(x.get_scale_per_tensor() / 2 ** _SPARE_BITS[x.dtype] for x in inputs))
