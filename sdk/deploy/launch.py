"""What every runner declares, is given, and hands back."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

from armsdk.boards import Board
from armsdk.deploy.links import Link
from armsdk.deploy.log import DeviceLog
from armsdk.deploy.settings import RunnerSettings
from armsdk.generate import Firmware
from armsdk.sim import Simulator
from armsdk.sim.image import Image

Settings = TypeVar("Settings", bound=RunnerSettings, covariant=True)


@dataclass(frozen=True)
class Launch(Generic[Settings]):
    firmware: Firmware
    image: Image
    settings: Settings
    timeout: float
    log: DeviceLog


@dataclass(frozen=True)
class Started:
    """A device on which the firmware has been started."""

    link: Link
    advice: str = "Check the board's power and cable, the port, and [uart] in the board file."
    counts_npu_cycles: bool = True
    counts_cpu_cycles: bool = True
    simulator: Simulator | None = None

    def advise(self) -> str:
        """What to tell the user when the firmware is silent."""
        return f"The CPU is in {self.simulator.locate_cpu()}." if self.simulator else self.advice


@dataclass(frozen=True)
class Capabilities(Generic[Settings]):
    settings: type[Settings]
    start: Callable[[Launch[Settings]], AbstractContextManager[Started]]
    default_timeout: float
    find_tools: Callable[[], str] = lambda: "needs no tool"  # Raises MissingToolError.
    check_board: Callable[[Board], object] = lambda _: None  # Raises InputError.
