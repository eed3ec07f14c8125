"""Runs the image on the built-in simulator."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from armsdk.boards import Board, Runner
from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.links import Link
from armsdk.deploy.settings import RunnerOption, RunnerSettings
from armsdk.sim import Simulator, qemu, simulate
from armsdk.spec.npu import Npu
from armsdk.support.tools import find_tool


class SimSettings(RunnerSettings, frozen=True, kw_only=True):
    runner: Runner = "sim"
    debug_port: Annotated[
        Annotated[int, Meta(ge=0, le=65535)] | None,
        RunnerOption("sim: wait for a debugger on this port.", "PORT"),
    ] = None
    npu: Npu | None = None  # For tests: another NPU than the firmware expects.


class SimulatorLink(Link):
    lossless = True  # A needless repeat would also add its interrupts to the instruction count.

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    def read(self, timeout: float) -> bytes:
        return self._simulator.read(timeout)

    def write(self, data: bytes) -> None:
        self._simulator.write(data)

    def clock(self) -> float:
        return self._simulator.clock()


def check_board(board: Board) -> None:
    qemu.check_board(board.for_runner("sim") if board.is_profile else board)


def find_tools() -> str:
    return str(find_tool("qemu-system-arm"))


@contextlib.contextmanager
def start(launch: Launch[SimSettings]) -> Iterator[Started]:
    board, settings = launch.firmware.board, launch.settings
    with simulate(launch.image, board, npu=settings.npu, debug_port=settings.debug_port) as machine:
        yield Started(
            SimulatorLink(machine),
            counts_npu_cycles=False,
            counts_cpu_cycles=False,
            simulator=machine,
        )


RUNNER = Capabilities(
    SimSettings, start, default_timeout=300, find_tools=find_tools, check_board=check_board
)
