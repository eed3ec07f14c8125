"""A child process that cannot outlive this one."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from armsdk.errors import ToolError

# The read ends when our end of the pipe closes, which even SIGKILL brings about.
_GUARD = ["/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0"]


@contextlib.contextmanager
def tethered(
    command: Sequence[str | Path], *, grace: float = 0, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a command, and end it with its descendants when the block or this process ends.

    They share a process group with a guard. Unlike Linux's parent-death signal, that does not
    depend on the launching thread, and it reaches the real program behind a wrapper script.
    With `grace`, they are first asked to stop and given that many seconds.
    """
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        _GUARD, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as guard:
        try:
            child = subprocess.Popen(command, stdin=quiet, process_group=guard.pid, **options)
        except OSError as error:
            raise ToolError(f"Cannot run {command[0]}: {error.strerror}.") from None
        with child:
            try:
                yield child
            finally:
                _stop(child, guard.pid, grace)


def _stop(child: "subprocess.Popen[bytes]", group: int, grace: float) -> None:
    try:
        if grace:
            os.killpg(group, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(grace)
    finally:
        os.killpg(group, signal.SIGKILL)
        child.kill()  # In case it has left the group.
