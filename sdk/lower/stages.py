"""The stages of lowering that need ExecuTorch, each callable by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.lower.capture import as_tensors, flat_module
from armsdk.lower.cross_check import decomposition_check
from armsdk.lower.edge import delegate
from armsdk.lower.editing import DEQUANTIZE, is_call
from armsdk.lower.failures import explained
from armsdk.lower.partition import Partitioner
from armsdk.lower.passes.constants import fold_constants
from armsdk.lower.passes.functionalize import functionalize
from armsdk.lower.passes.masks import soften_masks
from armsdk.lower.passes.nhwc_interface import use_nhwc_interface
from armsdk.lower.passes.quantized_interface import use_quantized_interface
from armsdk.lower.passes.rectifiers import keep_rectifiers
from armsdk.lower.passes.scalar_results import restore_scalar_results, scalar_results
from armsdk.lower.quantize import Quantized, quantize
from armsdk.lower.quantize.precision import precision_of
from armsdk.lower.refusals import check_operators
from armsdk.lower.retrace import fast_retracing
from armsdk.lower.rewrites import rewrite_for_npu
from armsdk.lower.state import attach_state, detach_state
from armsdk.lower.user_passes import UserPass, run_user_passes
from armsdk.options import LowerOptions
from armsdk.program.lowered import CpuOperator
from armsdk.program.plan import Sample

ONE_SAMPLE_NOTE = (
    "Calibrated on one example alone, so other inputs may clip. "
    "Give real samples as `calibration` or with --calibration."
)


@dataclass(frozen=True)
class Delegated:
    """A program in the edge dialect whose delegates hold TOSA graphs."""

    program: ExportedProgram
    constant_methods: dict[str, object]  # They describe its interface.
    cpu_operators: tuple[CpuOperator, ...]
    notes: tuple[str, ...]


def prepare_model(program: ExportedProgram, passes: Sequence[UserPass] = ()) -> GraphModule:
    """A flat copy of `program` after the user's passes, without in-place operators."""
    with explained("The exported program cannot be prepared"):
        module = run_user_passes(flat_module(program), passes)
        check_operators(module)
        return functionalize(module)


def quantize_model(
    module: GraphModule, calibration: Sequence[Sample], spec: ArmCompileSpec, options: LowerOptions
) -> Quantized:
    """Quantize a prepared module, which is used up."""
    calibrates = not any(is_call(node, DEQUANTIZE) for node in module.graph.nodes)
    with explained("The model cannot be quantized"), fast_retracing():
        state = detach_state(module)  # First, or the passes would take state for a constant.
        samples = state.added_to(module, as_tensors(calibration))
        check = decomposition_check(module, samples)
        if calibrates:
            fold_constants(module)
            soften_masks(module, samples, partial(precision_of, options=options))
            rewrite_for_npu(module, spec.tosa_spec.is_U55_subset)
        scalars = scalar_results(module)
        quantized = quantize(module, samples, spec, options, check)
        restore_scalar_results(quantized.graph, scalars)
        attach_state(quantized.graph, state)
    if calibrates and len(calibration) == 1:
        return replace(quantized, notes=(ONE_SAMPLE_NOTE, *quantized.notes))
    return quantized


def delegate_model(module: GraphModule, spec: ArmCompileSpec, options: LowerOptions) -> Delegated:
    """Give the module, which is used up, its interface and turn all that can be into TOSA."""
    partitioner = Partitioner(spec)
    with explained("The model cannot be lowered to TOSA"):
        keep_rectifiers(module)
        permuted = use_nhwc_interface(module) if options.layout == "nhwc" else []
        program = delegate(module, partitioner)
    methods: dict[str, object] = {f"{port}_layout": "nhwc" for port in permuted}
    notes: list[str] = []
    if options.io == "quantized":
        interface = use_quantized_interface(program)
        methods |= interface.methods
        notes = interface.notes
    return Delegated(program, methods, partitioner.cpu_operators(), tuple(notes))
