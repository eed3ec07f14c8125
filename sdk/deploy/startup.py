"""From built firmware to a connection."""

import contextlib
from pathlib import Path

from armsdk.deploy.connection import Connection, naming_log
from armsdk.deploy.launch import Job
from armsdk.deploy.log import open_log
from armsdk.deploy.runners import RUNNERS, check_settings
from armsdk.deploy.settings import RunnerSettings
from armsdk.generate import Firmware
from armsdk.sim.image import read_image


def connect(firmware: Firmware, settings: RunnerSettings, log: Path) -> Connection:
    """Start the firmware, check that it is this build, and reset its model."""
    check_settings(settings, firmware.board)
    runner = RUNNERS[settings.runner]
    image = read_image(firmware.elf, firmware.board)
    with contextlib.ExitStack() as on_failure:
        cleanup = on_failure.enter_context(contextlib.ExitStack())
        device_log = cleanup.enter_context(open_log(log))
        device_log.note(f"Runner {settings.runner}, {firmware.elf}, build {firmware.build_hash}")
        job = Job(firmware, image, settings, settings.timeout or runner.default_timeout, device_log)
        with naming_log(log):
            target = cleanup.enter_context(runner.start(job))
        connection = Connection(job, target, log, cleanup)
        connection.reset()
        on_failure.pop_all()
    return connection
