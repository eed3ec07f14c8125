"""The fourth stage: gives a model its interface, and splits it between the NPU and the CPU."""

from collections.abc import Callable
from dataclasses import dataclass

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.exir.lowered_backend_module import get_lowered_submodules
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.lower.graph.branches import selections
from armsdk.lower.graph.culprits import CannotRunError, Excluded, without_culprits
from armsdk.lower.graph.failures import explained
from armsdk.lower.graph.origin import settle_origins, source_line
from armsdk.lower.graph.retrace import working_copy
from armsdk.lower.partition.byte_casts import bring_casts_to_ports
from armsdk.lower.partition.edge import delegate
from armsdk.lower.partition.moves_of_codes import replace_constant_indexing
from armsdk.lower.partition.nhwc_interface import use_nhwc_interface
from armsdk.lower.partition.partitioner import Partitioner
from armsdk.lower.partition.quantized_interface import use_quantized_interface
from armsdk.lower.partition.refusals import check_cpu_operator
from armsdk.lower.partition.regions import repeat_constant_calls
from armsdk.lower.partition.searches import search_codes, shorten_sorts
from armsdk.lower.quantize.rectifiers import keep_rectifiers
from armsdk.lower.quantize.rescales import add_missing_rescales
from armsdk.program.joint import Joint
from armsdk.program.lowered import CpuOperator
from armsdk.spec.options import LowerOptions


@dataclass(frozen=True)
class Delegated:
    """A program in the edge dialect whose delegates hold TOSA graphs."""

    program: ExportedProgram
    constant_methods: dict[str, object]  # They describe its interface.
    cpu_operators: tuple[CpuOperator, ...]
    notes: tuple[str, ...]


def delegate_model(
    module: GraphModule,
    spec: ArmCompileSpec,
    options: LowerOptions,
    backend: type,
    objection: Callable[[bytes], str | None] = lambda tosa: None,
    joint: Joint | None = None,
) -> Delegated:
    """Hand all that the NPU can run to `backend`.

    An operator stays on the CPU if the backend fails on it, or if `objection` gives a reason
    against the graph that holds it.
    """

    def attempt(excluded: Excluded) -> tuple[ExportedProgram, Partitioner]:
        partitioner = Partitioner(spec, backend, excluded, joint.owners if joint else ())
        program = delegate(module, partitioner)
        for _, lowered, _ in get_lowered_submodules(program.graph_module):
            if reason := objection(lowered.processed_bytes):
                raise CannotRunError(reason)
        return program, partitioner

    module = working_copy(module)
    with explained("The model cannot be lowered to TOSA"):
        keep_rectifiers(module)
        add_missing_rescales(module)
        permuted = use_nhwc_interface(module) if options.layout == "nhwc" else []
        bring_casts_to_ports(module)
        replace_constant_indexing(module, has_gather=not spec.tosa_spec.is_U55_subset)
        shorten_sorts(module)
        if not spec.tosa_spec.is_U55_subset:
            search_codes(module)
        if joint:
            repeat_constant_calls(module)
        settle_origins(module)
        program, partitioner = without_culprits(list(module.graph.nodes), attempt)
    for node in partitioner.left_on_cpu:
        check_cpu_operator(node, partitioner.reason(node))
    methods: dict[str, object] = {f"{port}_layout": "nhwc" for port in permuted}
    branches = dict.fromkeys(source_line(node) for node in selections(module.graph))
    notes = [f"Both sides of the torch.cond at {line} always run." for line in branches]
    if options.io == "quantized":
        interface = use_quantized_interface(program, *(joint.state_ports if joint else ()))
        methods |= interface.methods
        notes += interface.notes
    return Delegated(program, methods, partitioner.cpu_operators(), tuple(notes))
