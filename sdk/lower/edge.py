"""From a graph of ATen operators to ExecuTorch's edge dialect, with delegates.

This does the work of to_edge_transform_and_lower in one decomposing trace where that takes three.
"""

from collections.abc import Collection

from executorch.exir import EdgeCompileConfig
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.program._program import (
    _generate_edge_program,
    _register_no_decomp_op,
    _remove_invalid_ops_for_not_decompose,
    _restore_transformed_ops_to_aten_ops,
    aten_op_to_transform_op,
)
from executorch.exir.tracer import _default_decomposition_table
from torch.export import ExportedProgram
from torch.fx import Node

from armsdk.lower.partition import Partitioner

UNCHECKED = EdgeCompileConfig(_check_ir_validity=False)

_KEPT_WHOLE = "armsdk_kept_whole"  # A key of meta["custom"], which survives tracing.


def delegate(program: ExportedProgram, partitioner: Partitioner) -> ExportedProgram:
    """Give the edge program in which all that `partitioner` accepts is delegated."""
    whole = _nodes_to_keep_whole(program, partitioner)
    while True:
        lowered: ExportedProgram = to_backend(_to_edge(program, whole), partitioner)
        marks = {node.meta.get("custom", {}).get(_KEPT_WHOLE) for node in partitioner.left_on_cpu}
        # The CPU has kernels only for their parts.
        refused = {node for node in whole if node.name in marks}
        if not refused:
            return lowered
        whole -= refused


def _nodes_to_keep_whole(program: ExportedProgram, partitioner: Partitioner) -> set[Node]:
    """The nodes that the Arm backend would rather lower itself than see decomposed."""
    operators, wanted = partitioner.ops_to_not_decompose(program)
    operators = _remove_invalid_ops_for_not_decompose(operators)
    return {node for node in program.graph.nodes if node.target in operators and wanted(node)}


def _to_edge(program: ExportedProgram, whole: Collection[Node]) -> ExportedProgram:
    for node in whole:
        _register_no_decomp_op(node.target)
        node.target = aten_op_to_transform_op[node.target]
        node.meta["custom"] = {**node.meta.get("custom", {}), _KEPT_WHOLE: node.name}
    decomposed = program.run_decompositions(_default_decomposition_table())
    _restore_transformed_ops_to_aten_ops(program)
    _restore_transformed_ops_to_aten_ops(decomposed)
    edge: ExportedProgram = _generate_edge_program(UNCHECKED, decomposed)
    return edge
