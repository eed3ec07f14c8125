"""Arm's pipeline from the edge dialect to TOSA, with subclasses that correct its passes."""

from armsdk.lower.emit.arm_fixes.comparisons import InsertRescaleInt32Pass
from armsdk.lower.emit.arm_fixes.duplicates import FuseDuplicateUsersPass
from armsdk.lower.emit.arm_fixes.permute_propagation import (
    PropagateViewCopyPermuteDownPass,
    PropagateViewCopyPermuteUpPass,
)
from armsdk.lower.emit.arm_fixes.shared_accumulator import RewriteConvPass
from armsdk.lower.emit.arm_fixes.table_types import TypedTables
from armsdk.lower.emit.arm_fixes.tables import InsertTableOpsPass
from armsdk.lower.graph.internals import PassManager, tosa_pipeline
from armsdk.lower.graph.retrace import building, fast

# Each stands in for Arm's pass of the same name.
_CORRECTED = {
    corrected.__name__: corrected
    for corrected in (
        FuseDuplicateUsersPass,
        InsertRescaleInt32Pass,
        InsertTableOpsPass,
        PropagateViewCopyPermuteDownPass,
        PropagateViewCopyPermuteUpPass,
        RewriteConvPass,
    )
}


def _ours(stock: type) -> type:
    return fast(_CORRECTED.get(stock.__name__, stock), TypedTables)


class TosaPasses(PassManager):
    run_tosa_passes = building(tosa_pipeline, _ours)
