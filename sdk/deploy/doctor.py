"""Which runners could work on this machine, and which serial ports it has."""

from dataclasses import dataclass

from serial.tools.list_ports import comports

from armsdk.boards import Runner
from armsdk.deploy.runners import RUNNERS
from armsdk.errors import MissingToolError


@dataclass(frozen=True)
class SerialPort:
    device: str
    description: str


@dataclass(frozen=True)
class RunnerStatus:
    runner: Runner
    ready: bool
    detail: str  # Where its tools are, or how to get them.


@dataclass(frozen=True)
class Survey:
    ports: tuple[SerialPort, ...]
    runners: tuple[RunnerStatus, ...]


def survey() -> Survey:
    """Look for tools and ports, without running or opening any."""
    ports = tuple(SerialPort(port.device, port.description) for port in sorted(comports()))
    return Survey(ports, tuple(map(_status, RUNNERS)))


def _status(runner: Runner) -> RunnerStatus:
    try:
        return RunnerStatus(runner, True, RUNNERS[runner].find_tools())
    except MissingToolError as error:
        return RunnerStatus(runner, False, str(error))
