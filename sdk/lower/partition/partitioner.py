"""Splits a program between the NPU and the CPU, and keeps the reasons."""

import operator
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.constants import DQ_OPS, Q_OPS
from executorch.backends.arm.tosa.backend import TOSABackend
from executorch.backends.arm.tosa.partitioner import is_partitioned
from executorch.exir.backend.partitioner import DelegationSpec, PartitionResult
from executorch.exir.backend.utils import WhyNoPartitionReporter
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.passes.operator_support import OperatorSupportBase, chain, create_op_support

from armsdk.lower.graph import internals
from armsdk.lower.graph.culprits import Excluded
from armsdk.lower.graph.origin import module_path, operator_name, source_line
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.graph.state import state_names
from armsdk.lower.norm.operator import NORMALIZE
from armsdk.lower.partition.decompose import SOURCE_NODE
from armsdk.lower.partition.regions import Regions
from armsdk.lower.partition.support import reason_against
from armsdk.program.lowered import CpuOperator

_aten = internals.dialects.edge.aten

_CONVERSIONS = (*Q_OPS, *DQ_OPS, operator.getitem, _aten.view_copy.default)
_SCHEMA = re.compile(r"<EdgeOpOverload: ([\w.]+)>: schema = .*? -> \S+")
_PLAINER_REASONS = {
    "Not included in BaseTOSASupportList": "The Arm backend has no lowering for this operator.",
    "Node was not marked as quantized": "The quantizer has no integer form of it.",
    "Was first node in partition": "It reads floats that the CPU computes.",
    "Partition contained only ops which are removed": "It only copies, and no NPU work is near.",
}


def _leak(node: Node) -> str:
    """Why no stream can give this value, if none can."""
    value: Any = node.meta.get("val")
    if isinstance(value, list | tuple):
        return "The CPU needs one of its results."
    is_wide = getattr(value, "dtype", None) in (torch.float32, torch.int64)
    return f"The CPU needs it as {value.dtype}." if is_wide else ""


class Partitioner(internals.ArmPartitioner):
    """Partitions as EthosUPartitioner does, but its delegates hold TOSA graphs."""

    def __init__(
        self,
        spec: ArmCompileSpec,
        backend: type,
        excluded: Excluded | None = None,
        owners: Sequence[str] = (),
    ) -> None:
        self.grouping = partial(Regions, owners=owners)
        tosa_spec: Any = TOSABackend.filter_tosa_compile_specs(spec)
        super().__init__(tosa_spec)
        self.delegation_spec = DelegationSpec(backend.__name__, internals.spec_as_list(tosa_spec))
        self._excluded = excluded or {}
        self._reasons: dict[Node, str] = {}
        self.left_on_cpu: list[Node] = []
        self.register_custom_partition_op(NORMALIZE)

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        result = super().partition(exported_program)
        nodes = exported_program.graph.nodes
        self.left_on_cpu = [
            node
            for node in nodes
            if node.op == "call_function" and "delegation_tag" not in node.meta
        ]
        # The tags come out of a set, and their order would decide the bytes of the .pte.
        tags = [node.meta.get("delegation_tag") for node in nodes if node.op == "call_function"]
        result.partition_tags = {tag: self.delegation_spec for tag in tags if tag is not None}
        return result

    def trim_region(self, module: GraphModule, tag: str) -> bool:
        """Arm's check misses some values that leave a delegate."""
        inside = {node for node in module.graph.nodes if is_partitioned(node, tag)}
        leaking = [node for node in inside if _leak(node) and set(node.users) - inside]
        for node in leaking:
            self._reasons.setdefault(node, _leak(node))
            del node.meta["delegation_tag"]
        return bool(leaking)

    def narrow_support(
        self, stock: OperatorSupportBase, program: ExportedProgram, reporter: WhyNoPartitionReporter
    ) -> OperatorSupportBase:
        self._reasons = internals.rejections(reporter)
        state, has_floats = state_names(program), self.tosa_spec.support_float()

        def is_supported(_: object, node: Node) -> bool:
            excluded = self._excluded.get(node.meta.get(SOURCE_NODE, ""))
            if reason := excluded or reason_against(node, state, has_floats):
                reporter.report_reject(node, reason)
            return not reason

        return chain(create_op_support(is_supported), stock)

    def cpu_operators(self) -> tuple[CpuOperator, ...]:
        """What the last partitioning left on the CPU, apart from quantizing and reshaping."""
        return tuple(
            CpuOperator(
                name=operator_name(node),
                module=module_path(node),
                source=source_line(node),
                reason=self.reason(node),
            )
            for node in self.left_on_cpu
            if node.target not in _CONVERSIONS
        )

    def reason(self, node: Node) -> str:
        reason = float_reason(node) or self._reasons.get(node, "The partitioner gave no reason.")
        plainer = (text for start, text in _PLAINER_REASONS.items() if reason.startswith(start))
        return next(plainer, _SCHEMA.sub(r"\1", reason))
