"""Flashes the Zephyr application with `west flash`, which knows each board's own tool."""

import contextlib
from collections.abc import Iterator

from armsdk.deploy.launch import Job, Target
from armsdk.deploy.runners import attach
from armsdk.deploy.runners.helper import run_helper
from armsdk.generate.build import find_west
from armsdk.generate.project import OBJECTS_FOLDER

_ADVICE = (
    "Check that --port is Zephyr's console, zephyr.baud in the board file, and that the "
    "devicetree has the NPU enabled."
)


def find_tools() -> str:
    return str(find_west())


@contextlib.contextmanager
def start(job: Job) -> Iterator[Target]:
    command = [find_tools(), "flash", "-d", str(job.firmware.elf.parent / OBJECTS_FOLDER)]
    if job.settings.probe:
        command.append(f"--dev-id={job.settings.probe}")
    with attach.start(job) as target:
        with run_helper("west", command, job.log) as west:
            west.wait_for_success("flash the board", job.timeout)
        yield Target(target.link, advice=_ADVICE)
