"""From an exported program to a .pte or a TOSA graph."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.exir.lowered_backend_module import get_lowered_submodules
from msgspec.structs import replace
from torch.export import ExportedProgram

from armsdk.boards.board import Board
from armsdk.errors import InputError, MiscompileError
from armsdk.lower.compile import compile_program
from armsdk.lower.cross_check import check_graphs, run_once
from armsdk.lower.failures import explained
from armsdk.lower.package import Package
from armsdk.lower.quantize import prepare_float
from armsdk.lower.stages import delegate_model, prepare_model, quantize_model
from armsdk.lower.user_passes import UserPass
from armsdk.options import LowerOptions
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.lowered import CpuOperator, Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program

NO_DELEGATE_NOTE = "Nothing runs on the NPU: the whole model is left on the CPU."
SIGMOID_NOTE = "Sigmoid was decomposed, because the stream with its table failed verification."

_TOSA_PROFILES = {"int": "TOSA-1.0+INT+int16+int4", "fp": "TOSA-1.0+FP+cf"}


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
    module = prepare_model(program, passes)
    exact = run_once(module, calibration[0], rounding=False)
    quantized = quantize_model(module, calibration, spec, options)
    rounded = run_once(quantized.graph, calibration[0], rounding=True)
    progress("Lowering to TOSA")
    delegated = delegate_model(quantized.graph, spec, options)
    package = Package(delegated.program, board.npu.name, delegated.constant_methods)
    progress("Compiling")
    try:
        compiled = compile_program(
            package.graphs, package.serialize, board, options, calibration, artifacts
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
    check_graphs(plan, package.graphs, calibration[0], exact, rounded)
    computing = cpu_operator_names(plan)
    cpu_operators = tuple(op for op in delegated.cpu_operators if op.name in computing)
    if options.require_npu and computing:
        heading = f"--require-npu is set, but the CPU would run {', '.join(computing)}."
        raise InputError(_listed(heading, cpu_operators))
    notes = (*quantized.notes, *delegated.notes, *compiled.notes)
    return Lowered(
        pte=compiled.pte,
        delegates=compiled.delegates,
        cpu_operators=cpu_operators,
        trade_offs=compiled.trade_offs,
        notes=notes if package.graphs else (*notes, NO_DELEGATE_NOTE),
    )


def lower_to_tosa(
    program: ExportedProgram,
    calibration: Sequence[Sample],
    profile: Literal["int", "fp"],
    options: LowerOptions,
    *,
    passes: Sequence[UserPass] = (),
) -> bytes:
    """The whole model as one TOSA graph. In the integer profile it takes and gives codes."""
    spec = TosaCompileSpec(_TOSA_PROFILES[profile])
    module = prepare_model(program, passes)
    if profile == "int":
        module = quantize_model(module, calibration, spec, options).graph
    else:
        with explained("The model cannot be prepared for TOSA"):
            module = prepare_float(module, options)
    delegated = delegate_model(module, spec, options)
    if delegated.cpu_operators:
        heading = f"TOSA's {profile} profile cannot express the whole model."
        raise InputError(_listed(heading, delegated.cpu_operators))
    graphs = [lowered for _, lowered, _ in get_lowered_submodules(delegated.program.graph_module)]
    if len(graphs) != 1:
        raise InputError(f"The model lowers to {len(graphs)} TOSA graphs, and a file holds one.")
    return bytes(graphs[0].processed_bytes)


def _listed(heading: str, operators: Sequence[CpuOperator]) -> str:
    lines = [
        f"  {op.name} in {op.module or 'the model'} ({op.source or 'no source line'}): {op.reason}"
        for op in operators
    ]
    return "\n".join([heading, *dict.fromkeys(lines)])
