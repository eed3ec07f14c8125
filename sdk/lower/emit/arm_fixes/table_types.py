"""Gives a quantized function its integer type from the start.

Arm drops the quantize and dequantize nodes early and makes the tables late. In between, PyTorch
infers that the sigmoid of an integer is a float, and the pools and casts after it believe that.
"""

from typing import Any

from executorch.exir.pass_base import NodeMetadata, ProxyValue

from armsdk.lower.graph.inference import infer
from armsdk.lower.graph.internals import TableOps, arm_passes, dialects

_TABLES = frozenset(TableOps.included_ops())
_CAST = dialects.edge.aten._to_copy.default


class TypedTables(arm_passes.ArmPass):  # type: ignore[misc]
    """A mixin for every pass, since each infers the types anew."""

    def call_operator(
        self, op: Any, args: Any, kwargs: Any, meta: NodeMetadata, updated: bool = False
    ) -> ProxyValue:
        result = super().call_operator(op, args, kwargs, meta, updated)
        if op in _TABLES and meta.data.get("input_qparams") and meta.data.get("output_qparams"):
            dtype = next(iter(meta["output_qparams"].values())).dtype
            typed = infer(self.fake_tensor_mode, _CAST, (result.data,), {"dtype": dtype})
            result.data = result.node.meta["val"] = typed
        return result
