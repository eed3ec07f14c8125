"""Where all formats meet: a model as TOSA graphs and CPU steps, and its way on to a .pte."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import replace

from armsdk.boards.board import Board
from armsdk.errors import InputError
from armsdk.lower.compile.cases import FEWEST_SAMPLES, random_cases
from armsdk.lower.compile.diagnosis import VelaRefusalError, is_shippable
from armsdk.lower.compile.program import compile_program
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.compile.vela import CompiledGraph, VelaSettings
from armsdk.lower.compile.verify import Symptom
from armsdk.npu.shared_weights import with_shared_weights
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.joint import Joint
from armsdk.program.lowered import CpuOperator, Lowered
from armsdk.program.plan import Sample
from armsdk.program.reader import read_program
from armsdk.program.splitting import in_order_of_methods, split_methods
from armsdk.program.writer import write_program
from armsdk.spec.options import LowerOptions
from armsdk.tosa import read_graph

NO_DELEGATE_NOTE = "Nothing runs on the NPU: the whole model is left on the CPU."

Objection: TypeAlias = Callable[[bytes], str | None]  # Why a TOSA graph cannot go to the NPU.


@dataclass(frozen=True)
class Placed:
    graphs: Sequence[bytes]
    package: Callable[[Sequence[CompiledGraph]], bytes]  # The .pte, given a stream for each.
    cpu_operators: tuple[CpuOperator, ...] = ()
    notes: tuple[str, ...] = ()
    joint: Joint | None = None  # If the model stands for several methods.


def no_objection(tosa: bytes) -> None:
    return None


def vela_objection(tosa: bytes, board: Board, *, on_data: bool = False) -> str | None:
    """Why no repair gets a stream for the graph, or with `on_data` a right one."""
    settings, graph = VelaSettings.for_board(board, board.memory_modes[0]), read_graph(tosa)
    cases = random_cases(graph, tosa, FEWEST_SAMPLES) if on_data else []
    outcome = repair(prevent(graph, settings.npu), settings, cases)
    if outcome.fault is None or is_shippable(outcome):
        return None
    claim = "miscompiles" if outcome.fault.symptom is Symptom.WRONG else "cannot compile"
    return f"Vela {claim} it for {settings.npu}: {outcome.fault.detail.rstrip('.')}."


def compile_model(
    place: Callable[[Objection], Placed],
    board: Board,
    options: LowerOptions,
    samples: Sequence[Sample],
    artifacts: Path,
    progress: Callable[[str], None],
) -> Lowered:
    """Vela takes nearly every graph, so it is asked about single operators only after a refusal."""

    def attempt(objection: Objection) -> Lowered:
        progress("Lowering to TOSA")
        placed = place(objection)
        progress("Compiling")
        compiled = compile_program(
            placed.graphs, placed.package, board, options, samples, artifacts, placed.joint
        )
        computing = cpu_operator_names(read_program(compiled.pte))
        lowered = Lowered(
            pte=compiled.pte,
            delegates=compiled.delegates,
            cpu_operators=placed.cpu_operators if computing else (),
            trade_offs=compiled.trade_offs,
            notes=(*placed.notes, *compiled.notes),
            warnings=() if compiled.delegates else (NO_DELEGATE_NOTE,),
            options=options,
        )
        return _as_methods(lowered, placed.joint) if placed.joint else lowered

    try:
        return attempt(no_objection)
    except VelaRefusalError as refusal:
        try:
            return attempt(partial(vela_objection, board=board))
        except InputError:
            raise refusal from None


def _as_methods(lowered: Lowered, joint: Joint) -> Lowered:
    whole = in_order_of_methods(read_program(lowered.pte), joint)
    methods = split_methods(read_program(lowered.pte), joint)
    return replace(
        lowered,
        pte=write_program(with_shared_weights(methods)),
        joint_pte=write_program(whole),
        delegates=tuple(lowered.delegates[call.index] for call in whole.delegates),
    )


def require_npu(lowered: Lowered) -> None:
    if lowered.options.require_npu and (names := cpu_operator_names(read_program(lowered.pte))):
        heading = f"--require-npu is set, but the CPU would run {', '.join(names)}."
        raise InputError(listed(heading, lowered.cpu_operators))


def listed(heading: str, operators: Sequence[CpuOperator]) -> str:
    lines = [
        f"  {op.name} in {op.module or 'the model'} ({op.source or 'no source line'}): {op.reason}"
        for op in operators
    ]
    return "\n".join([heading, *dict.fromkeys(lines)])
