"""Keeps equal calls apart if their results have different scales.

Arm merges calls by their arguments alone, so the readers of one would get the other's codes.
"""

from torch.fx import Node

from armsdk.lower.graph.internals import DuplicatesPass, dialects

# These keep their operand's codes, and a pass that adds one gives it a neighbour's scales.
_MOVES = (dialects.edge.aten.permute_copy.default, dialects.edge.aten.view_copy.default)


class FuseDuplicateUsersPass(DuplicatesPass):
    def beside_arguments(self, call: Node) -> str:
        # A TOSA operator has its scales in its arguments.
        if call.target in _MOVES or getattr(call.target, "namespace", None) == "tosa":
            return ""
        return repr(call.meta.get("output_qparams") or None)
