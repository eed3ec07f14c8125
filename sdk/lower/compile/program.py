"""Compile all delegates of a program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from armsdk.boards.board import Board
from armsdk.lower.compile.vela import CompiledGraph, VelaSettings, run_vela
from armsdk.options import LowerOptions
from armsdk.program.lowered import Delegate, TradeOff
from armsdk.program.plan import Sample


@dataclass(frozen=True)
class Compilation:
    pte: bytes
    delegates: tuple[Delegate, ...]
    trade_offs: tuple[TradeOff, ...] = ()
    notes: tuple[str, ...] = ()


def compile_program(
    graphs: Sequence[bytes],
    package: Callable[[Sequence[CompiledGraph]], bytes],
    board: Board,
    options: LowerOptions,
    samples: Sequence[Sample],
    artifacts: Path,
) -> Compilation:
    settings = VelaSettings.for_board(board, board.memory_modes[0])
    compiled = [run_vela(graph, settings) for graph in graphs]
    delegates = tuple(Delegate(tosa=graph, unverified_reason="It was not run.") for graph in graphs)
    return Compilation(package(compiled), delegates)
