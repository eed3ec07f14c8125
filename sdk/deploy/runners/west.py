"""Flashes the Zephyr application with `west flash`, which knows each board's own tool."""

import contextlib
from collections.abc import Iterator

from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.runners import attach
from armsdk.deploy.runners.helper import run_helper
from armsdk.deploy.settings import ProbeSettings
from armsdk.generate.build import find_west
from armsdk.generate.project import OBJECTS_FOLDER

_ADVICE = (
    "Check that --port is Zephyr's console, zephyr.baud in the board file, and that the "
    "devicetree has the NPU enabled."
)


def find_tools() -> str:
    return str(find_west())


@contextlib.contextmanager
def start(launch: Launch[ProbeSettings]) -> Iterator[Started]:
    command = [find_tools(), "flash", "-d", str(launch.firmware.elf.parent / OBJECTS_FOLDER)]
    if launch.settings.probe:
        command.append(f"--dev-id={launch.settings.probe}")
    with attach.start(launch) as target:
        with run_helper("west", command, launch.log) as west:
            west.wait_for_success("flash the board", launch.timeout)
        yield Started(target.link, advice=_ADVICE)


RUNNER = Capabilities(ProbeSettings, start, default_timeout=180, find_tools=find_tools)
