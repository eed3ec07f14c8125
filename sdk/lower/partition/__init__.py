"""The fourth stage: gives a model its interface, and splits it between the NPU and the CPU."""

from dataclasses import dataclass

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.lower.graph.failures import explained
from armsdk.lower.partition.byte_casts import bring_casts_to_ports
from armsdk.lower.partition.edge import delegate
from armsdk.lower.partition.moves_of_codes import replace_constant_indexing
from armsdk.lower.partition.nhwc_interface import use_nhwc_interface
from armsdk.lower.partition.partitioner import Partitioner
from armsdk.lower.partition.quantized_interface import use_quantized_interface
from armsdk.lower.quantize.rectifiers import keep_rectifiers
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
    module: GraphModule, spec: ArmCompileSpec, options: LowerOptions, backend: type
) -> Delegated:
    """Hand all that the NPU can run to `backend`. The module is used up."""
    partitioner = Partitioner(spec, backend)
    with explained("The model cannot be lowered to TOSA"):
        keep_rectifiers(module)
        permuted = use_nhwc_interface(module) if options.layout == "nhwc" else []
        bring_casts_to_ports(module, options.require_npu)
        replace_constant_indexing(module, has_gather=not spec.tosa_spec.is_U55_subset)
        program = delegate(module, partitioner)
    methods: dict[str, object] = {f"{port}_layout": "nhwc" for port in permuted}
    notes: list[str] = []
    if options.io == "quantized":
        interface = use_quantized_interface(program)
        methods |= interface.methods
        notes = interface.notes
    return Delegated(program, methods, partitioner.cpu_operators(), tuple(notes))
