"""The stages from an exported program to a .pte or a TOSA graph."""

from collections.abc import Callable, Sequence
from pathlib import Path

from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch.export import ExportedProgram
from torch.fx import GraphModule

from armsdk.boards.board import Board
from armsdk.lower.capture import as_tensors, export, flat_module
from armsdk.lower.compile import compile_program
from armsdk.lower.package import Package
from armsdk.lower.partition import Partitioner
from armsdk.lower.quantize import quantize
from armsdk.options import LowerOptions
from armsdk.program.lowered import Lowered
from armsdk.program.plan import Sample

UserPass = Callable[[GraphModule], GraphModule | None]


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
    quantized = quantize(flat_module(program), as_tensors(calibration), spec, options)
    progress("Lowering to TOSA")
    edge = to_edge_transform_and_lower(
        export(quantized.graph),
        partitioner=[Partitioner(spec)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    package = Package(edge.exported_program(), board.npu.name, {})
    progress("Compiling")
    compiled = compile_program(
        package.graphs, package.serialize, board, options, calibration, artifacts
    )
    return Lowered(
        pte=compiled.pte,
        delegates=compiled.delegates,
        trade_offs=compiled.trade_offs,
        notes=(*quantized.notes, *compiled.notes),
    )
