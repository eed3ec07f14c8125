"""What every runner is given, and what it hands back."""

from dataclasses import dataclass

from armsdk.deploy.links import Link
from armsdk.deploy.log import DeviceLog
from armsdk.deploy.settings import RunnerSettings
from armsdk.generate import Firmware
from armsdk.sim import Simulator
from armsdk.sim.image import Image


@dataclass(frozen=True)
class Job:
    firmware: Firmware
    image: Image
    settings: RunnerSettings
    timeout: float
    log: DeviceLog


@dataclass(frozen=True)
class Target:
    """A device on which the firmware has been started."""

    link: Link
    advice: str = "Check the board's power and cable, the port, and [uart] in the board file."
    counts_npu_cycles: bool = True
    counts_cpu_cycles: bool = True
    simulator: Simulator | None = None

    def advise(self) -> str:
        """What to tell the user when the firmware is silent."""
        return f"The CPU is in {self.simulator.locate_cpu()}." if self.simulator else self.advice
