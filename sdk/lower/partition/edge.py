"""From a graph of ATen operators to ExecuTorch's edge dialect, with delegates."""

from collections.abc import Collection, Mapping

from executorch.exir import to_edge_transform_and_lower
from executorch.exir.backend import partitioner as partitioning
from executorch.exir.backend.backend_api import to_backend
from executorch.exir.passes.memory_format_ops_pass import MemoryFormatOpsPass
from executorch.exir.passes.prune_empty_tensors_pass import PruneEmptyTensorsPass
from executorch.exir.passes.remove_mixed_type_operators import RemoveMixedTypeOperators
from executorch.exir.passes.remove_noop_pass import RemoveNoopPass, RemoveToCopyPass, eliminate_dq_q
from executorch.exir.passes.replace_aten_with_edge_pass import OpReplacePass
from executorch.exir.passes.scalar_to_tensor_pass import ScalarToTensorPass
from executorch.exir.verification.verifier import EXIREdgeDialectVerifier
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from armsdk.lower.graph.capture import blank_inputs, export
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, is_call
from armsdk.lower.graph.internals import UNCHECKED, lift_constant_tensor_pass
from armsdk.lower.graph.retrace import fast
from armsdk.lower.graph.signatures import with_quick_lookups
from armsdk.lower.partition.decompose import SOURCE_NODE, Decomposition
from armsdk.lower.partition.partitioner import Partitioner
from armsdk.lower.partition.splits import has_torn_split, separate_pieces


class _ToEdgeOperators(
    ScalarToTensorPass,  # type: ignore[misc]
    RemoveMixedTypeOperators,  # type: ignore[misc]
    OpReplacePass,  # type: ignore[misc]
    MemoryFormatOpsPass,  # type: ignore[misc]
):
    """Four passes in one retrace: each hands its operators on to the next through super()."""


def delegate(module: GraphModule, partitioner: Partitioner) -> ExportedProgram:
    """Give the edge program in which all that `partitioner` accepts is delegated."""
    if any(isinstance(child, GraphModule) for child in module.children()):
        # Only ExecuTorch's own, slower conversion follows branches and loops.
        program = export(module, blank_inputs(module))
        edge = to_edge_transform_and_lower(program, None, [partitioner], None, UNCHECKED)
        return edge.exported_program()  # type: ignore[no-any-return]

    operators, wanted = partitioner.ops_to_not_decompose(None)
    whole = {node for node in module.graph.nodes if node.target in operators and wanted(node)}
    in_pieces = False
    while True:
        program = _to_edge(module, whole, in_pieces)
        tags = partitioner.partition(program).partition_tags
        on_cpu = {node.meta.get(SOURCE_NODE) for node in partitioner.left_on_cpu}
        # Arm asks for some operators whole and then refuses them. The CPU needs their parts.
        if refused := {node for node in whole if node.name in on_cpu}:
            whole -= refused
        elif not in_pieces and has_torn_split(partitioner.left_on_cpu):
            in_pieces = True
        else:
            return to_backend(program, _Tagged(tags))  # type: ignore[no-any-return]


class _Tagged(partitioning.Partitioner):  # type: ignore[misc]
    """For a program whose nodes have their tags already."""

    def __init__(self, tags: Mapping[str, object]) -> None:
        super().__init__()
        self._tags = tags

    def partition(self, program: ExportedProgram) -> partitioning.PartitionResult:
        return partitioning.PartitionResult(with_quick_lookups(program), self._tags)


def _skip_round_trips(module: GraphModule) -> None:
    """An operator that vanishes, as contiguous() can, would leave a copy on the NPU.

    Next to an input that copy stays, since it may be all that the model does.
    """

    def is_input(codes: Node) -> bool:
        source = codes.all_input_nodes[0] if is_call(codes, QUANTIZE) else codes
        return source.op == "placeholder"

    nodes = module.graph.find_nodes(op="call_function", target=DEQUANTIZE)
    eliminate_dq_q(module, [node for node in nodes if not is_input(node.all_input_nodes[0])])
    module.graph.eliminate_dead_code()


def _to_edge(source: GraphModule, whole: Collection[Node], in_pieces: bool) -> ExportedProgram:
    parts = Decomposition(source, whole)
    module = parts.module
    if in_pieces:
        separate_pieces(module)
    _skip_round_trips(module)
    for edit in (RemoveNoopPass, PruneEmptyTensorsPass, RemoveToCopyPass, _ToEdgeOperators):
        module = fast(edit)()(module).graph_module
    signature = parts.signature(module.graph)
    call = ModuleCallSignature(
        inputs=[],
        outputs=[],
        in_spec=pytree.tree_structure((tuple(signature.user_inputs), {})),
        out_spec=pytree.tree_structure(tuple(signature.user_outputs)),
    )
    program = ExportedProgram(
        root=module,
        graph=module.graph,
        graph_signature=signature,
        state_dict=parts.state_dict,
        range_constraints={},
        module_call_graph=[ModuleCallEntry("", call)],
        verifiers=[EXIREdgeDialectVerifier(UNCHECKED, class_only=True)],
    )
    return lift_constant_tensor_pass(with_quick_lookups(program))  # type: ignore[no-any-return]
