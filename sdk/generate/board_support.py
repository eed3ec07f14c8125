"""Renders what an image needs to boot on a board: start-up, UART and the linker script."""

from dataclasses import dataclass

from armsdk.boards import Board
from armsdk.boards.timing import adapter_timings
from armsdk.errors import InputError
from armsdk.generate.sources import compiled, own_files, user_files
from armsdk.generate.templates import Files, render
from armsdk.memory.plan import STACK_BYTES

_SYSTICK_MAX_HZ = 100 << 24  # A tick of 10 ms must fit its 24 bits.
_MIN_BAUD_DIVISOR = 16


@dataclass(frozen=True)
class BoardSources:
    files: Files
    own_sources: list[str]
    user_sources: list[str]


def render_board(board: Board) -> BoardSources:
    _check_board(board)
    parts = ["system", "fault", "syscalls"]
    parts += [part for part in ("startup", "uart") if not getattr(board.sources, part)]
    parts += ["timing_adapters"] if board.npu.timing_adapters else []
    own = own_files(f"board/{part}.c" for part in parts)
    users, user_sources = user_files(board.sources.startup + board.sources.uart, "board/user")
    generated = {
        "board/board_config.h": render(
            "board_config.h", board=board, timings=adapter_timings(board)
        ),
        "board/memory.ld": render("memory.ld", board=board, stack_bytes=STACK_BYTES),
    }
    return BoardSources(own | users | generated, compiled(own), user_sources)


def _check_board(board: Board) -> None:
    uart = board.own_uart
    if not 200 <= board.cpu.clock_hz <= _SYSTICK_MAX_HZ:
        raise InputError(f"{board.name}: cpu.clock_hz: it must be from 200 to {_SYSTICK_MAX_HZ}.")
    if uart.rx_irq is not False and uart.rx_irq == board.npu.irq:
        raise InputError(f"{board.name}: uart.rx_irq: npu.irq is {uart.rx_irq} as well.")
    if not board.sources.uart and uart.clock_hz < _MIN_BAUD_DIVISOR * uart.baud:
        raise InputError(
            f"{board.name}: uart.baud: the UART needs a clock of {_MIN_BAUD_DIVISOR} times that."
        )
