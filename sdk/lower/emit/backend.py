"""An ExecuTorch backend that stops at TOSA, so that Vela can be run later and many times."""

from typing import Any

import tosa_serializer
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.operators.node_visitor import get_node_visitors
from executorch.backends.arm.process_node import (
    process_call_function,
    process_output,
    process_placeholder,
)
from executorch.backends.arm.tosa.backend import TOSABackend
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.dialects._ops import ops
from executorch.exir.graph_module import get_cond_while_submodules
from torch.export import ExportedProgram

from armsdk.lower.emit import normalize  # noqa: F401  Registers its visitor.
from armsdk.lower.emit.arm_fixes.comparisons import InsertRescaleInt32Pass
from armsdk.lower.emit.arm_fixes.permute_propagation import (
    PropagateViewCopyPermuteDownPass,
    PropagateViewCopyPermuteUpPass,
)
from armsdk.lower.emit.arm_fixes.shared_accumulator import RewriteConvPass
from armsdk.lower.emit.arm_fixes.tables import InsertTableOpsPass
from armsdk.lower.graph.origin import module_path


class _LocatingSerializer(tosa_serializer.TosaSerializer):  # type: ignore[misc]
    """Gives each operator the location that is current when it is added."""

    location = ""

    def addOperator(self, *args: Any, **kwargs: Any) -> Any:
        return super().addOperator(*args, **(kwargs | {"location": self.location}))


class _PassManager(ArmPassManager):  # type: ignore[misc]
    """Arm's pipeline with our subclasses, which keep the names that it checks its order by."""

    def add_pass(self, stock: Any) -> None:
        for propagation in (PropagateViewCopyPermuteDownPass, PropagateViewCopyPermuteUpPass):
            if type(stock) is propagation.__base__:
                stock = propagation(self.compile_spec, stock.exported_program)
        for corrected in (RewriteConvPass, InsertTableOpsPass):
            if type(stock) is corrected.__base__:
                stock = corrected(stock.exported_program)
        if type(stock) is InsertRescaleInt32Pass.__base__:
            stock = InsertRescaleInt32Pass()
        super().add_pass(stock)


class LocatedTosaBackend(BackendDetails):  # type: ignore[misc]
    """Like TOSABackend, but every operator names its module."""

    @staticmethod
    def preprocess(
        edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> PreprocessResult:
        """Also records, for each argument of the delegate, whether its graph has that input."""
        if get_cond_while_submodules(edge_program.graph_module):
            tosa = TOSABackend.preprocess(edge_program, compile_specs).processed_bytes
        else:
            spec = TosaCompileSpec._from_list(compile_specs)
            passes = _PassManager(spec)
            passes.transform_to_backend_pipeline(edge_program, edge_program.graph_module)
            _copy_passed_inputs(edge_program)
            tosa = _serialize(edge_program, spec)
        nodes = {node.name: node for node in edge_program.graph.find_nodes(op="placeholder")}
        read = [bool(nodes[name].users) for name in edge_program.graph_signature.user_inputs]
        return PreprocessResult(processed_bytes=tosa, _delegate_info_meta=read)


def _copy_passed_inputs(program: ExportedProgram) -> None:
    """Vela refuses a graph whose output is one of its inputs, which removing no-ops can leave."""
    output = program.graph.output_node()
    for node in output.all_input_nodes:
        if node.name in program.graph_signature.user_inputs:
            with program.graph.inserting_before(output):
                copy = program.graph.call_function(ops.backend.tosa.IDENTITY.default, (node,))
            copy.meta = dict(node.meta)
            output.replace_input_with(node, copy)


def _serialize(program: ExportedProgram, compile_spec: TosaCompileSpec) -> bytes:
    spec = compile_spec.tosa_spec
    version = spec.version
    graph = _LocatingSerializer(
        "",
        targetMajor=version.major,
        targetMinor=version.minor,
        targetPatch=version.micro,
        targetDraft=False,
    )
    visitors = get_node_visitors(spec, None)
    for node in program.graph.nodes:
        if node.op == "call_function":
            graph.location = module_path(node)
            process_call_function(node, graph, visitors, spec)
        elif node.op == "placeholder" and node.users:
            process_placeholder(node, graph, program, None, spec)
        elif node.op == "output":
            process_output(node, graph, spec)
    return bytes(graph.serialize())
