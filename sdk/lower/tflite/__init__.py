"""From a quantized .tflite to TOSA graphs, and on to a .pte. Nothing here imports ExecuTorch."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from armsdk.boards.board import Board
from armsdk.errors import MiscompileError
from armsdk.lower.compile.placed import (
    Objection,
    Placed,
    compile_model,
    require_npu,
    vela_objection,
)
from armsdk.lower.tflite.place import place
from armsdk.lower.tflite.prepare import prepared
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample
from armsdk.spec.options import LowerOptions
from armsdk.tflite.graph import Subgraph


def lower_tflite(
    graph: Subgraph,
    samples: Sequence[Sample],
    board: Board,
    options: LowerOptions,
    artifacts: Path,
    progress: Callable[[str], None] = lambda stage: None,
) -> Lowered:
    """Compile a settled graph for the NPU of `board`, and verify its streams on `samples`."""
    placing = partial(place, prepared(graph), board.npu.name.family, options.io)

    def without_faults(_: Objection) -> Placed:
        return placing(partial(vela_objection, board=board, on_data=True))

    try:
        lowered = compile_model(placing, board, options, samples, artifacts, progress)
    except MiscompileError:  # Its user cannot choose another precision, so the CPU steps in.
        lowered = compile_model(without_faults, board, options, samples, artifacts, progress)
    require_npu(lowered)
    return lowered
