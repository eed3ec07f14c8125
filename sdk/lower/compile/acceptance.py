"""Asks whether Vela takes a graph at all."""

from armsdk.boards.board import Board
from armsdk.lower.compile.repair import prevent, repair
from armsdk.lower.compile.vela import VelaSettings
from armsdk.tosa import read_graph


def vela_objection(tosa: bytes, board: Board) -> str | None:
    """Why it cannot compile the graph, even with our repairs."""
    settings = VelaSettings.for_board(board, board.memory_modes[0])
    fault = repair(prevent(read_graph(tosa), settings.npu), settings, []).fault
    if fault is None:
        return None
    return f"Vela cannot compile it for {settings.npu}: {fault.detail.rstrip('.')}."
