"""Loads and starts the image through any GDB server."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Annotated

from armsdk.deploy.errors import UnavailableError
from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.runners import attach
from armsdk.deploy.runners.helper import Helper, find_program, run_helper
from armsdk.deploy.settings import BoardSettings, RunnerOption
from armsdk.errors import DeviceError, InputError
from armsdk.support.tools import ADVICE

_PROGRAMS = ("gdb-multiarch", "arm-none-eabi-gdb")
_SERVER = re.compile(r"([\w.-]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5}")
_RESET = ("monitor reset halt",)
_CONNECTED, _LOADED = "armsdk: connected", "armsdk: loaded"


class GdbSettings(BoardSettings, frozen=True, kw_only=True):
    gdb: Annotated[str | None, RunnerOption("gdb: the executable.", "PROGRAM", parse=os.fspath)] = (
        None
    )
    gdb_server: Annotated[str, RunnerOption("gdb: the server.", "HOST:PORT", is_required=True)] = ""
    gdb_commands: Annotated[
        tuple[str, ...],
        RunnerOption(
            "gdb: run before loading, in place of a reset.", flags=("--gdb-command",), repeats=True
        ),
    ] = ()


def find_tools(program: str | None = None) -> str:
    return str(find_program([program] if program else _PROGRAMS, ADVICE["gdb-multiarch"]))


def _script(launch: Launch[GdbSettings]) -> str:
    """GDB stops a script at the first error, which it does not do for its -ex options."""
    lines = [
        "set confirm off",
        "set remotetimeout 30",
        "set tcp connect-timeout 3",
        f"target remote {launch.settings.gdb_server}",
        rf"echo {_CONNECTED}\n",
        *(launch.settings.gdb_commands or _RESET),
        "load",
        "compare-sections",
        # A reset may be masked off, or lead to a boot loader.
        f"set $sp = {launch.image.stack_pointer:#x}",
        f"set $pc = {launch.image.entry:#x}",
        # OpenOCD spells it the second way. To GDB, the other spelling is just a new variable.
        "set $xpsr = 0x1000000",
        "set $xPSR = 0x1000000",
        rf"echo {_LOADED}\n",
        # GDB stays attached, because not every server resumes the CPU on a detach.
        "continue",
    ]
    return "\n".join(lines) + "\n"


@contextlib.contextmanager
def start(launch: Launch[GdbSettings]) -> Iterator[Started]:
    server = launch.settings.gdb_server
    if not _SERVER.fullmatch(server):
        raise InputError(f"--gdb-server takes HOST:PORT, such as localhost:3333, not {server!r}.")
    program = find_tools(launch.settings.gdb)
    with (
        attach.start(launch) as target,
        tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".gdb") as script,
    ):
        script.write(_script(launch))
        script.flush()
        command = [program, "-nx", "-batch", "-x", script.name, str(launch.image.path.absolute())]
        with run_helper("GDB", command, launch.log) as gdb:
            _await_load(gdb, server, launch.timeout)
            yield target


def _await_load(gdb: Helper, server: str, timeout: float) -> None:
    try:
        gdb.wait_for(_CONNECTED, f"reach a GDB server at {server}", timeout)
    except DeviceError as error:
        raise UnavailableError(str(error)) from None
    gdb.wait_for(_LOADED, "load the image", timeout)
    if "MIS-MATCHED" in gdb.output():
        raise DeviceError(
            "The image did not read back as GDB wrote it. Check the board file's memory table."
        )


RUNNER = Capabilities(GdbSettings, start, default_timeout=120, find_tools=find_tools)
