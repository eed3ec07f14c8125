"""A program that runs beside a connection: an FVP, GDB or west."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from armsdk.deploy.log import DeviceLog
from armsdk.errors import DeviceError, MissingToolError
from armsdk.sim.process import tethered

_KEPT_OUTPUT = 1 << 20


class Helper:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]", output: IO[bytes]) -> None:
        self._name = name
        self._process = process
        self._output = output

    def output(self) -> str:
        # The file's position is the program's too, so it must not move.
        return os.pread(self._output.fileno(), _KEPT_OUTPUT, 0).decode(errors="replace")

    def wait_for(self, pattern: str, event: str, timeout: float) -> re.Match[str]:
        """Wait until the program prints something, which shows that it did `event`."""
        deadline = time.monotonic() + timeout
        while True:
            ending = self.ending(wait=0.02)  # First, so that no last words are missed.
            if found := re.search(pattern, self.output()):
                return found
            if ending:
                raise DeviceError(f"{self._name} did not {event}. {ending}")
            if time.monotonic() > deadline:
                raise DeviceError(
                    f"{self._name} did not {event} within {timeout:g} s. {self._last_lines()}"
                )

    def wait_for_success(self, event: str, timeout: float) -> None:
        ending = self.ending(wait=timeout)
        if ending is None:
            raise DeviceError(
                f"{self._name} did not {event} within {timeout:g} s. {self._last_lines()}"
            )
        if self._process.returncode:
            raise DeviceError(f"{self._name} did not {event}. {ending}")

    def ending(self, wait: float) -> str | None:
        """Say how the program ended, if it does so within `wait` seconds."""
        try:
            status = self._process.wait(wait)
        except subprocess.TimeoutExpired:
            return None
        return f"It ended with status {status}. {self._last_lines()}"

    def _last_lines(self) -> str:
        lines = [line.strip() for line in self.output().splitlines() if line.strip()]
        last = " | ".join(lines[-3:])[-400:]
        return f'It last printed "{last}".' if lines else "It printed nothing."


@contextlib.contextmanager
def run_helper(
    name: str,
    command: Sequence[str],
    log: DeviceLog,
    *,
    grace: float = 0,
    environment: Mapping[str, str] | None = None,
) -> Iterator[Helper]:
    log.note(f"$ {shlex.join(command)}")
    with (
        tempfile.TemporaryFile() as output,
        tethered(command, grace=grace, stdout=output, stderr=output, env=environment) as process,
    ):
        helper = Helper(name, process, output)
        try:
            yield helper
        finally:
            log.note(f"{name} printed:\n{helper.output()}")


def find_program(names: Sequence[str], advice: str) -> Path:
    """The first that exists of some programs, each given by its path or its name on PATH."""
    for name in names:
        if found := shutil.which(os.path.expanduser(name)):  # noqa: PTH111 - Path drops a "./".
            return Path(found).absolute()
    raise MissingToolError(names[0], advice)
