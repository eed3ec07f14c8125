"""Finds out whether the compiler or the device is behind wrong outputs."""

from collections.abc import Callable, Sequence
from contextlib import closing

from armsdk.deploy import SimSettings
from armsdk.errors import ArmsdkError
from armsdk.program.plan import Sample
from armsdk.report.model import Blame
from armsdk.workflow.device.target import Target


def find_culprit(
    target: Target, recordings: Sequence[Sequence[Sample]], is_right: Callable[[list[Sample]], bool]
) -> tuple[Blame, str]:
    """`recordings` are all that the device was given, each after a reset of its state."""
    firmware = target.firmware
    image = firmware.elf.read_bytes()
    if any(call.stream.constants not in image for call in firmware.program.delegates):
        return "device", f"{firmware.elf} does not hold the weights that were compiled."
    if any(call.stream.payload not in image for call in firmware.program.delegates):
        return "device", f"{firmware.elf} does not hold the commands that were compiled."
    if target.settings.runner == "sim":
        return (
            "compiler",
            "This is the simulator, so the compiled model itself computes these values.",
        )
    try:
        log = target.log.with_name("simulator.log")
        with closing(Target(firmware, SimSettings(), log)) as simulator:
            outputs = simulator.run_all(recordings)
    except ArmsdkError as error:
        return "device", f"The compiler is not ruled out: the simulator could not run this. {error}"
    if is_right(outputs):
        return "device", "The same firmware gives the right outputs on the simulator."
    return "compiler", "The same firmware gives wrong outputs on the simulator too."
