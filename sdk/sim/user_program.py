"""Runs a user's own firmware on the simulator."""

from collections.abc import Callable
from pathlib import Path

from armsdk.boards import Board
from armsdk.errors import DeviceError
from armsdk.sim.image import read_image
from armsdk.sim.qemu import check_board
from armsdk.sim.simulator import simulate

_EXIT_MARK = b"\x04exit"  # The board support's _exit sends this, and then the status in one byte.


def run_elf(
    elf: Path,
    board: Board,
    output: Callable[[bytes], object],
    *,
    timeout: float,
    debug_port: int | None = None,
    on_npu_fault: Callable[[str], object] = lambda _: None,
) -> int:
    """Pass what the UART sends to `output` until the program ends, and return its status."""
    board = board.for_runner("sim") if board.is_profile else board
    check_board(board)
    with simulate(read_image(elf, board), board, debug_port=debug_port) as simulator:
        simulator.npu.on_failure = on_npu_fault
        deadline = simulator.clock() + timeout
        pending = b""
        while (remaining := deadline - simulator.clock()) > 0:
            text, pending = _split_at_mark(pending + simulator.read(remaining))
            if text:
                output(text)
            if len(pending) > len(_EXIT_MARK):
                return pending[len(_EXIT_MARK)]
        if pending:
            output(pending)
        raise DeviceError(
            f"{elf} did not end within {timeout:g} s. The CPU is in {simulator.locate_cpu()}. "
            "A program ends by returning from main or by calling exit."
        )


def _split_at_mark(data: bytes) -> tuple[bytes, bytes]:
    """Cut where the mark starts, or where it might once more bytes have arrived."""
    position = data.find(_EXIT_MARK)
    if position < 0:
        position = data.rfind(_EXIT_MARK[:1])
        if position < 0 or not _EXIT_MARK.startswith(data[position:]):
            return data, b""
    return data[:position], data[position:]
