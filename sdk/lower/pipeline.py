"""The stages of lowering in their order: prepare, rewrite, quantize, partition, emit, compile.

Each leaves its graph on a trail, against which `check/` holds the result on any samples.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.exir.lowered_backend_module import get_lowered_submodules
from msgspec.structs import replace
from torch.export import ExportedProgram

from armsdk.boards.board import Board
from armsdk.errors import InputError, MiscompileError
from armsdk.lower.compile.placed import Objection, Placed, compile_model, listed, require_npu
from armsdk.lower.emit.backend import LocatedTosaBackend
from armsdk.lower.emit.byte_ports import absorb_byte_casts
from armsdk.lower.emit.package import Package
from armsdk.lower.flash_budget import FlashFit, flash_bytes
from armsdk.lower.graph.failures import explained
from armsdk.lower.graph.trail import Trail
from armsdk.lower.partition import Delegated, delegate_model
from armsdk.lower.prepare import prepare_model
from armsdk.lower.prepare.user_passes import UserPass
from armsdk.lower.quantize import Quantized, prepare_float
from armsdk.lower.source import Source
from armsdk.lower.widening_note import widening_note
from armsdk.memory.plan import NoRoomError
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.fast_kernels import FAST_KERNELS_METHOD
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.spec.options import LowerOptions
from armsdk.stages.spectrum_call import SPECTRUM, UNLOWERED

SIGMOID_NOTE = "Sigmoid was decomposed, because the stream with its table failed verification."

_MOST_PRICED_NODES = 4000  # Lowering a larger graph a second time would take minutes.

_TOSA_PROFILES = {"int": "TOSA-1.0+INT+int16+int4", "fp": "TOSA-1.0+FP+cf"}


@dataclasses.dataclass(frozen=True)
class TosaFile:
    graph: bytes
    delegated: Delegated
    trail: bytes
    notes: tuple[str, ...]


def lower(source: Source, board: Board, options: LowerOptions, artifacts: Path) -> Lowered:
    """Quantize a model and compile it for the NPU of `board`."""
    quantized = source.quantized(options)
    try:
        lowered = _lower_to_fit(quantized, source, board, options, artifacts)
    except MiscompileError as error:
        if options.sigmoid != "auto" or not quantized.sigmoid_tables:
            raise
        try:
            options = replace(options, sigmoid="decompose")
            retry = lower(source, board, options, artifacts / "decomposed-sigmoid")
        except (InputError, MiscompileError):
            raise error from None
        return replace(retry, notes=(*retry.notes, SIGMOID_NOTE))

    require_npu(lowered)
    return lowered


def _lower_to_fit(
    quantized: Quantized, source: Source, board: Board, options: LowerOptions, artifacts: Path
) -> Lowered:
    """Weights get coarser only if the flash budget or the board has no room for them."""
    budget, refusal = options.flash_budget, None
    try:
        lowered = _lower_widened(quantized, source, board, options, artifacts)
        size = flash_bytes(lowered, board)
        if budget is None or size <= budget or not quantized.can_shrink:
            return lowered
    except NoRoomError as error:
        if error.flash_room is not None and not quantized.coarsener and budget is None:
            # Without tuning and a goal, nothing has measured the layers yet.
            quantized = source.quantized(replace(options, flash_budget=error.flash_room))
        if error.flash_room is None or not quantized.can_shrink:
            raise
        size, refusal = error.flash_bytes, error
        budget = min(budget or error.flash_room, error.flash_room)
    sparing = replace(options, flash_budget=budget)

    def lower_coarser(coarser: Quantized) -> Lowered:
        return _lower_widened(coarser, source, board, sparing, artifacts)

    fit = FlashFit(quantized, lower_coarser, board, options.least_db, source.progress)
    try:
        return fit.within(budget, size)
    except InputError as error:
        if refusal and not isinstance(error, NoRoomError):
            raise InputError(f"{refusal} Coarser weights were tried. {error}") from None
        raise


def _lower_widened(
    quantized: Quantized, source: Source, board: Board, options: LowerOptions, artifacts: Path
) -> Lowered:
    """The same model in int8 gives the price of the wide layers, and stands in if they fail."""
    if not (widening := quantized.widening):
        return _lower_quantized(quantized, source, board, options, artifacts)
    if not quantized.narrow:
        mixed = _lower_quantized(quantized, source, board, options, artifacts)
        return replace(mixed, notes=(*mixed.notes, widening_note(widening)), widening=widening)
    try:
        mixed = _lower_quantized(quantized, source, board, options, artifacts)
    except InputError as error:
        if isinstance(error, NoRoomError) and error.flash_room and quantized.can_shrink:
            raise
        plain = _lower_quantized(quantized.narrow, source, board, options, artifacts)
        warning = (
            f"The model stays int8, at {widening.int8_db:.1f} dB where 16 bits for "
            f"{', '.join(widening.modules)} would give {widening.mixed_db:.1f} dB. {error}"
        )
        failed = replace(widening, failure=str(error))
        return replace(plain, warnings=(*plain.warnings, warning), widening=failed)
    note = widening_note(widening, mixed)
    if len(quantized.graph.graph.nodes) <= _MOST_PRICED_NODES:
        source.progress("Pricing the 16-bit layers against int8")
        with contextlib.suppress(InputError, MiscompileError):
            plain = _lower_quantized(quantized.narrow, source, board, options, artifacts / "int8")
            note = widening_note(widening, mixed, plain)
    return replace(mixed, notes=(*mixed.notes, note), widening=widening)


def _lower_quantized(
    quantized: Quantized, source: Source, board: Board, options: LowerOptions, artifacts: Path
) -> Lowered:
    def place(objection: Objection) -> Placed:
        delegated = delegate_model(
            quantized.graph, source.spec, options, LocatedTosaBackend, objection, source.joint
        )
        absorb_byte_casts(delegated.program)
        marks = (
            {FAST_KERNELS_METHOD: True} if options.fast_kernels and delegated.cpu_operators else {}
        )
        package = Package(delegated.program, board.npu.name, delegated.constant_methods | marks)
        return Placed(
            package.graphs,
            package.serialize,
            delegated.cpu_operators,
            delegated.notes,
            source.joint,
        )

    lowered = compile_model(place, board, options, source.calibration, artifacts, source.progress)
    computing = cpu_operator_names(read_program(lowered.pte))
    left = (
        replace(op, name=SPECTRUM) if op.name == UNLOWERED else op for op in lowered.cpu_operators
    )
    return replace(
        lowered,
        cpu_operators=tuple(op for op in left if op.name in computing),
        notes=(*quantized.notes, *lowered.notes),
        trail=quantized.trail.to_bytes(),
        is_calibrated=quantized.is_calibrated,
    )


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
    notes: tuple[str, ...] = ()
    if profile == "int":
        quantized = Source(program, calibration, spec, passes).quantized(options)
        module, trail = quantized.graph, quantized.trail
        notes = (widening_note(quantized.widening),) if quantized.widening else ()
    else:
        trail = Trail()
        module = prepare_model(program, passes, trail, keeps_control_flow=True)
        with explained("The model cannot be prepared for TOSA"):
            module = prepare_float(module, options)
        trail.record(module, "exact")
    delegated = delegate_model(module, spec, options, LocatedTosaBackend)
    if delegated.cpu_operators:
        heading = f"TOSA's {profile} profile cannot express the whole model."
        raise InputError(listed(heading, delegated.cpu_operators))
    graphs = [lowered for _, lowered, _ in get_lowered_submodules(delegated.program.graph_module)]
    if len(graphs) != 1:
        raise InputError(f"The model lowers to {len(graphs)} TOSA graphs, and a file holds one.")
    return TosaFile(bytes(graphs[0].processed_bytes), delegated, trail.to_bytes(), notes)
