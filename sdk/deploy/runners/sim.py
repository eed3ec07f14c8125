"""Runs the image on the built-in simulator."""

import contextlib
from collections.abc import Iterator

from armsdk.boards import Board
from armsdk.deploy.launch import Job, Target
from armsdk.deploy.links import Link
from armsdk.sim import Simulator, qemu, simulate
from armsdk.support.tools import find_tool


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
def start(job: Job) -> Iterator[Target]:
    board, settings = job.firmware.board, job.settings
    with simulate(
        job.image, board, npu=settings.sim_npu, debug_port=settings.debug_port
    ) as machine:
        yield Target(
            SimulatorLink(machine),
            counts_npu_cycles=False,
            counts_cpu_cycles=False,
            simulator=machine,
        )
