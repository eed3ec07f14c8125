"""Runs the image on one of Arm's Fixed Virtual Platforms, with its UART raw on TCP."""

import contextlib
import os
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from armsdk.boards import Board, FvpSettings, builtin_board_names, load_board
from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.links import Link
from armsdk.deploy.runners.helper import Helper, find_program, run_helper
from armsdk.deploy.settings import RunnerOption, RunnerSettings
from armsdk.errors import DeviceError, InputError, MissingToolError

_ADVICE = "Install the FVP from developer.arm.com, and put it on PATH or name it with --fvp."
_PORT_LINE = r"telnetterminal0: Listening for serial connection on port (\d+)\s"
_GRACE_SECONDS = 3
_WRITE_SECONDS = 5


class FvpRunSettings(RunnerSettings, frozen=True, kw_only=True):
    fvp: Annotated[
        str | None,
        RunnerOption("fvp: the executable.  [by name on PATH]", "PROGRAM", parse=os.fspath),
    ] = None
    fvp_fast: Annotated[bool, RunnerOption("fvp: fast mode, without cycle counts.")] = False


class _FvpLink(Link):
    def __init__(self, uart: socket.socket, fvp: Helper) -> None:
        self._uart = uart
        self._fvp = fvp

    def read(self, timeout: float) -> bytes:
        self._uart.settimeout(timeout)
        try:
            if data := self._uart.recv(1 << 16):
                return data
        except TimeoutError:
            return b""
        except OSError:
            pass
        raise _lost(self._fvp)

    def write(self, data: bytes) -> None:
        self._uart.settimeout(_WRITE_SECONDS)
        try:
            self._uart.sendall(data)
        except OSError:
            raise _lost(self._fvp) from None


def _lost(fvp: Helper) -> DeviceError:
    return DeviceError(f"Lost the FVP's UART. {fvp.ending(wait=1) or 'The FVP is still running.'}")


def find_tools() -> str:
    tables = [load_board(name).fvp for name in builtin_board_names()]
    names = [name for table in tables if table for name in table.executables.values()]
    found = [path for path in map(shutil.which, names) if path]
    if not found:
        raise MissingToolError("A Corstone FVP", _ADVICE)
    return ", ".join(found)


def fvp_table(board: Board) -> FvpSettings:
    if board.fvp is None or board.npu.name.family not in board.fvp.executables:
        raise InputError(f"{board.name} names no FVP for {board.npu.name} in fvp.executables.")
    return board.fvp


def _parameters(board: Board, table: FvpSettings, fast: bool) -> list[str]:
    return [
        f"{table.npu_prefix}.num_macs={board.npu.name.macs}",
        *([f"{table.npu_prefix}.extra_args=--fast"] if fast else []),
        f"{table.board_prefix}.visualisation.disable-visualisation=1",
        f"{table.board_prefix}.telnetterminal0.start_telnet=0",
        f"{table.board_prefix}.telnetterminal0.mode=raw",
        f"{table.board_prefix}.uart0.unbuffered_output=1",
        f"{table.board_prefix}.uart0.shutdown_on_eot=0",  # Frames may hold the byte 0x04.
        f"{table.board_prefix}.uart0.rx_overrun_mode=1",  # Hold input back, and never drop it.
        *table.parameters,
    ]


def _environment(executable: Path, table: FvpSettings) -> dict[str, str]:
    environment = dict(os.environ)
    if table.library_dir is not None:
        libraries = (executable.resolve().parent / table.library_dir).resolve()
        folders = [str(libraries), environment.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return environment


@contextlib.contextmanager
def start(launch: Launch[FvpRunSettings]) -> Iterator[Started]:
    board, fast = launch.firmware.board, launch.settings.fvp_fast
    table = fvp_table(board)
    if table.uart_base not in (None, board.own_uart.base):
        raise InputError("The FVP's UART is not the board's. Build the image with --runner fvp.")
    executable = find_program(
        [launch.settings.fvp or table.executables[board.npu.name.family]], _ADVICE
    )
    command = [str(executable), "-a", str(launch.image.path.absolute())]
    for parameter in _parameters(board, table, fast):
        command += ["-C", parameter]
    environment = _environment(executable, table)
    with run_helper(
        "The FVP", command, launch.log, grace=_GRACE_SECONDS, environment=environment
    ) as fvp:
        port = int(fvp.wait_for(_PORT_LINE, "open its UART", launch.timeout)[1])
        try:
            uart = socket.create_connection(("127.0.0.1", port), launch.timeout)
        except OSError:
            raise _lost(fvp) from None
        with uart:
            uart.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield Started(
                _FvpLink(uart, fvp),
                advice="Check that this FVP is the board's, and [fvp] in the board file.",
                counts_npu_cycles=not fast,
                counts_cpu_cycles=False,
            )


RUNNER = Capabilities(
    FvpRunSettings, start, default_timeout=600, find_tools=find_tools, check_board=fvp_table
)
