"""Keeps a comparison, maximum or minimum of very unequal scales within 32 bits.

Arm brings both operands to the finer scale, at which the larger one can overflow.
"""

from typing import Any

import torch
from executorch.backends.arm import _passes
from executorch.exir.dialects._ops import ops

_aten = ops.edge.aten
_COMPARISONS = (
    *(operator.Tensor for operator in (_aten.eq, _aten.ge, _aten.gt, _aten.le, _aten.lt)),
    _aten.maximum.default,
    _aten.minimum.default,
)
_SPARE_BITS = {torch.int8: 20, torch.int16: 13}


class InsertRescaleInt32Pass(_passes.InsertRescaleInt32Pass):  # type: ignore[misc]
    def _get_inputs_rescaled_qparams(self, target: Any, inputs: dict[int, Any]) -> Any:
        rescaled = super()._get_inputs_rescaled_qparams(target, inputs)
        if target not in _COMPARISONS or any(x.dtype not in _SPARE_BITS for x in inputs.values()):
            return rescaled
        finest = max(x.get_scale_per_tensor() / 2 ** _SPARE_BITS[x.dtype] for x in inputs.values())
        return {index: self._int32_qargs(max(x.scale, finest)) for index, x in rescaled.items()}
