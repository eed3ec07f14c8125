"""Board files: the one table that the linker script, the fit check and the simulator read."""

from armsdk.boards.board import (
    Board,
    FvpSettings,
    Memory,
    MpsSettings,
    Runner,
    StandIn,
    ZephyrBoard,
)
from armsdk.boards.files import board_files, builtin_board_names, load_board

__all__ = [
    "Board",
    "FvpSettings",
    "Memory",
    "MpsSettings",
    "Runner",
    "StandIn",
    "ZephyrBoard",
    "board_files",
    "builtin_board_names",
    "load_board",
]
