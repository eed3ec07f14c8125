"""From built firmware to a connection."""

import contextlib
from pathlib import Path

from armsdk.boards import ZephyrBoard
from armsdk.deploy.connection import Connection, naming_log
from armsdk.deploy.launch import Launch
from armsdk.deploy.log import open_log
from armsdk.deploy.runners import RUNNERS
from armsdk.deploy.settings import RunnerSettings
from armsdk.errors import InputError
from armsdk.generate import Firmware
from armsdk.sim.image import Image, read_image


def connect(firmware: Firmware, settings: RunnerSettings, log: Path) -> Connection:
    """Start the firmware, check that it is this build, and reset its model."""
    runner = RUNNERS[settings.runner]
    if not isinstance(firmware.board, ZephyrBoard):
        image = read_image(firmware.elf, firmware.board)
    elif settings.runner in ("west", "attach"):
        image = Image(firmware.elf, (), 0, 0, 0)  # west loads it, so only its symbols matter.
    else:
        raise InputError(f"The {settings.runner} runner cannot start a Zephyr application.")
    with contextlib.ExitStack() as on_failure:
        cleanup = on_failure.enter_context(contextlib.ExitStack())
        device_log = cleanup.enter_context(open_log(log))
        device_log.note(f"Runner {settings.runner}, {firmware.elf}, build {firmware.build_hash}")
        launch = Launch(
            firmware, image, settings, settings.timeout or runner.default_timeout, device_log
        )
        with naming_log(log):
            target = cleanup.enter_context(runner.start(launch))
        connection = Connection(launch, target, log, cleanup)
        connection.reset()
        on_failure.pop_all()
    return connection
