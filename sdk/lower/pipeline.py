"""The stages of lowering in their order: prepare, rewrite, quantize, partition, emit, compile.

Each leaves its graph on a trail, against which `check/` holds the result on any samples.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from executorch.backends.arm.common.arm_compile_spec import ArmCompileSpec
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.exir.lowered_backend_module import get_lowered_submodules
from msgspec.structs import replace
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.boards.board import Board
from armsdk.errors import InputError, MiscompileError
from armsdk.lower.compile import Compilation, compile_program
from armsdk.lower.compile.acceptance import vela_objection
from armsdk.lower.compile.diagnosis import VelaRefusalError
from armsdk.lower.emit.backend import LocatedTosaBackend
from armsdk.lower.emit.byte_ports import absorb_byte_casts
from armsdk.lower.emit.package import Package
from armsdk.lower.graph.capture import as_tensors
from armsdk.lower.graph.failures import explained
from armsdk.lower.graph.state import attach_state, detach_state
from armsdk.lower.graph.trail import Trail
from armsdk.lower.partition import Delegated, delegate_model
from armsdk.lower.prepare import prepare_model
from armsdk.lower.prepare.user_passes import UserPass
from armsdk.lower.quantize import Quantized, is_quantized, prepare_float, quantize
from armsdk.lower.quantize.scalar_results import restore_scalar_results, scalar_results
from armsdk.lower.rewrite import rewrite_model
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.fast_kernels import FAST_KERNELS_METHOD
from armsdk.program.lowered import CpuOperator, Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.spec.options import LowerOptions

NO_DELEGATE_NOTE = "Nothing runs on the NPU: the whole model is left on the CPU."
ONE_SAMPLE_NOTE = (
    "Calibrated on one example alone, so other inputs may clip. "
    "Give real samples as `calibration` or with --calibration."
)
SIGMOID_NOTE = "Sigmoid was decomposed, because the stream with its table failed verification."

_TOSA_PROFILES = {"int": "TOSA-1.0+INT+int16+int4", "fp": "TOSA-1.0+FP+cf"}


@dataclasses.dataclass(frozen=True)
class TosaFile:
    graph: bytes
    delegated: Delegated
    trail: bytes


def lower(
    program: ExportedProgram,
    calibration: Sequence[Sample],
    board: Board,
    options: LowerOptions,
    *,
    artifacts: Path,
    passes: Sequence[UserPass] = (),
    progress: Callable[[str], None] = lambda stage: None,
) -> Lowered:
    """Quantize `program` and compile it for the NPU of `board`."""
    spec = EthosUCompileSpec(str(board.npu.name))
    progress("Quantizing")
    trail = Trail()
    module = prepare_model(program, passes, trail)
    quantized = quantize_model(module, calibration, spec, options, trail, progress)
    try:
        delegated, compiled = _place_and_compile(
            quantized.graph, spec, calibration, board, options, artifacts, progress
        )
    except MiscompileError as error:
        if options.sigmoid != "auto" or not quantized.sigmoid_tables:
            raise
        try:
            retry = lower(
                program,
                calibration,
                board,
                replace(options, sigmoid="decompose"),
                artifacts=artifacts / "decomposed-sigmoid",
                passes=passes,
                progress=progress,
            )
        except (InputError, MiscompileError):
            raise error from None
        return replace(retry, notes=(*retry.notes, SIGMOID_NOTE))

    plan = read_program(compiled.pte)
    computing = cpu_operator_names(plan)
    cpu_operators = tuple(op for op in delegated.cpu_operators if op.name in computing)
    if options.require_npu and computing:
        heading = f"--require-npu is set, but the CPU would run {', '.join(computing)}."
        raise InputError(_listed(heading, cpu_operators))
    return Lowered(
        pte=compiled.pte,
        delegates=compiled.delegates,
        cpu_operators=cpu_operators,
        trade_offs=compiled.trade_offs,
        notes=(*quantized.notes, *delegated.notes, *compiled.notes),
        warnings=(*quantized.warnings, *([] if compiled.delegates else [NO_DELEGATE_NOTE])),
        trail=trail.to_bytes(),
        tuned_sqnr_db=quantized.findings.sqnr_db if quantized.findings else None,
    )


def _place_and_compile(
    graph: GraphModule,
    spec: ArmCompileSpec,
    calibration: Sequence[Sample],
    board: Board,
    options: LowerOptions,
    artifacts: Path,
    progress: Callable[[str], None],
) -> tuple[Delegated, Compilation]:
    """Vela takes nearly every graph, so it is asked about single operators only after a refusal."""

    def attempt(objection: Callable[[bytes], str | None]) -> tuple[Delegated, Compilation]:
        progress("Lowering to TOSA")
        delegated = delegate_model(graph, spec, options, LocatedTosaBackend, objection)
        absorb_byte_casts(delegated.program)
        marks = {FAST_KERNELS_METHOD: True} if options.fast_kernels else {}
        package = Package(delegated.program, board.npu.name, delegated.constant_methods | marks)
        progress("Compiling")
        return delegated, compile_program(
            package.graphs, package.serialize, board, options, calibration, artifacts
        )

    try:
        return attempt(lambda tosa: None)
    except VelaRefusalError as refusal:
        try:
            return attempt(partial(vela_objection, board=board))
        except InputError:
            raise refusal from None


def quantize_model(
    module: GraphModule,
    calibration: Sequence[Sample],
    spec: ArmCompileSpec,
    options: LowerOptions,
    trail: Trail | None = None,
    progress: Callable[[str], None] = lambda stage: None,
) -> Quantized:
    """Rewrite and quantize a prepared module, which is used up."""
    trail = trail or Trail()
    calibrates = not is_quantized(module)
    with explained("The model cannot be quantized"):
        state = detach_state(module)  # First, or the rewrites would take state for a constant.
        trail.state = state.initial
        samples = state.added_to(module, as_tensors(calibration))
        u55 = spec.tosa_spec.is_U55_subset
        notes = rewrite_model(module, samples, u55, options, trail) if calibrates else []
        scalars = scalar_results(module)
        quantized = quantize(module, samples, spec, options, progress)
        for snapshot in quantized.unrounded:
            trail.add(snapshot)
        if calibrates:
            trail.record(quantized.graph, "rounded")
        restore_scalar_results(quantized.graph, scalars)
        attach_state(quantized.graph, state)
    quantized = dataclasses.replace(quantized, notes=(*notes, *quantized.notes))
    if calibrates and len(calibration) == 1:
        return dataclasses.replace(quantized, warnings=(ONE_SAMPLE_NOTE, *quantized.warnings))
    return quantized


def lower_to_tosa(
    program: ExportedProgram,
    calibration: Sequence[Sample],
    profile: Literal["int", "fp"],
    options: LowerOptions,
    *,
    passes: Sequence[UserPass] = (),
) -> TosaFile:
    """The whole model as one TOSA graph. In the integer profile it takes and gives codes."""
    spec = TosaCompileSpec(_TOSA_PROFILES[profile])
    trail = Trail()
    module = prepare_model(program, passes, trail, keeps_control_flow=profile == "fp")
    if profile == "int":
        module = quantize_model(module, calibration, spec, options, trail).graph
    else:
        with explained("The model cannot be prepared for TOSA"):
            module = prepare_float(module, options)
        trail.record(module, "exact")
    delegated = delegate_model(module, spec, options, LocatedTosaBackend)
    if delegated.cpu_operators:
        heading = f"TOSA's {profile} profile cannot express the whole model."
        raise InputError(_listed(heading, delegated.cpu_operators))
    graphs = [lowered for _, lowered, _ in get_lowered_submodules(delegated.program.graph_module)]
    if len(graphs) != 1:
        raise InputError(f"The model lowers to {len(graphs)} TOSA graphs, and a file holds one.")
    return TosaFile(bytes(graphs[0].processed_bytes), delegated, trail.to_bytes())


def _listed(heading: str, operators: Sequence[CpuOperator]) -> str:
    lines = [
        f"  {op.name} in {op.module or 'the model'} ({op.source or 'no source line'}): {op.reason}"
        for op in operators
    ]
    return "\n".join([heading, *dict.fromkeys(lines)])
