"""An ExecuTorch backend that stops at TOSA, so that Vela can be run later and many times."""

import sys
from typing import Any

import tosa_serializer
from executorch.backends.arm.operators.node_visitor import get_node_visitors
from executorch.backends.arm.process_node import (
    process_call_function,
    process_output,
    process_placeholder,
)
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.mapping import (
    TOSA_CONTROL_FLOW_REGION_NAME_META,
    TOSA_TENSOR_NAME_META,
)
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.graph_module import get_cond_while_submodules
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.lower.emit import normalize  # noqa: F401  Registers its visitor.
from armsdk.lower.emit.arm_fixes import TosaPasses
from armsdk.lower.emit.overflows import prevent_overflows
from armsdk.lower.graph import internals
from armsdk.lower.graph.origin import module_path
from armsdk.lower.graph.signatures import with_quick_lookups


class LocatedTosaBackend(BackendDetails):  # type: ignore[misc]
    """Like TOSABackend, but every operator names its module."""

    @staticmethod
    def preprocess(
        edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> PreprocessResult:
        """Also records, for each argument of the delegate, whether its graph has that input."""
        writer = _Writer(with_quick_lookups(edge_program), internals.spec_from_list(compile_specs))
        writer.write_program()
        nodes = {node.name: node for node in edge_program.graph.find_nodes(op="placeholder")}
        read = [bool(nodes[name].users) for name in edge_program.graph_signature.user_inputs]
        return internals.annotated_result(prevent_overflows(bytes(writer.serialize())), read)


class _Writer(tosa_serializer.TosaSerializer):  # type: ignore[misc]
    def __init__(self, program: ExportedProgram, spec: TosaCompileSpec) -> None:
        version = spec.tosa_spec.version
        super().__init__(
            "",
            targetMajor=version.major,
            targetMinor=version.minor,
            targetPatch=version.micro,
            targetDraft=False,
        )
        self._program, self._spec = program, spec
        self._visitors = get_node_visitors(spec.tosa_spec, None)
        self._location = ""

    def addOperator(self, *args: Any, **kwargs: Any) -> Any:
        return super().addOperator(*args, **(kwargs | {"location": self._location}))

    def write_program(self) -> None:
        module = self._transformed(self._program.graph_module)
        _copy_passed_inputs(self._program)
        self._write(module)

    def _transformed(self, module: GraphModule) -> Any:
        limit = sys.getrecursionlimit()
        # Arm's search for transposes recurses along a whole residual stream.
        sys.setrecursionlimit(limit + 2 * len(module.graph.nodes))
        try:
            return TosaPasses(self._spec).transform_to_backend_pipeline(self._program, module)
        finally:
            sys.setrecursionlimit(limit)

    def _write(self, module: GraphModule, region: str = "", outer: Any = None) -> None:
        """Each branch and each part of a loop follows as a region of its own."""
        spec = self._spec.tosa_spec
        prefix = f"{region}__" if region else ""
        for node in module.graph.nodes:
            if region:
                node.meta[TOSA_TENSOR_NAME_META] = f"_{region}"
            if node.op == "get_attr":
                node.meta[TOSA_CONTROL_FLOW_REGION_NAME_META] = prefix + node.target
            elif node.op == "call_function":
                self._location = module_path(node)
                process_call_function(node, self, self._visitors, spec)
            elif node.op == "placeholder" and (node.users or region):
                process_placeholder(node, self, self._program, outer, spec)
            elif node.op == "output":
                process_output(node, self, spec)
        for name, branch, caller in get_cond_while_submodules(module):
            internals.type_branch_ports(branch, caller)
            self.startRegion(prefix + name)
            self.currRegion.addBasicBlock(prefix + name)
            self._write(self._transformed(branch), prefix + name, module)


def _copy_passed_inputs(program: ExportedProgram) -> None:
    """Vela refuses a graph whose output is one of its inputs, which removing no-ops can leave."""
    identity = internals.dialects.backend.tosa.IDENTITY.default
    output = program.graph.output_node()
    for node in output.all_input_nodes:
        if node.name in program.graph_signature.user_inputs:
            with program.graph.inserting_before(output):
                copy = program.graph.call_function(identity, (node,))
            copy.meta = dict(node.meta)
            output.replace_input_with(node, copy)
