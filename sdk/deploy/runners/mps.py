"""Puts the image on an MPS3 or MPS4 board's drive, and reboots it through its controller."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from armsdk.deploy.errors import UnavailableError
from armsdk.deploy.launch import Capabilities, Launch, Started
from armsdk.deploy.links import Link, open_port
from armsdk.deploy.runners import attach
from armsdk.deploy.runners.mps_drive import install
from armsdk.deploy.settings import BoardSettings, RunnerOption
from armsdk.errors import DeviceError, InputError
from armsdk.support.tools import find_tool

_CONSOLE_BAUD = 115200
_KEY_SECONDS = 0.05  # The controller's console is made for typing, and drops faster input.
_MOUNT_SECONDS = 15
_REBOOTED = re.compile(rb"Powering up|Clearing SCC CPUWAIT", re.IGNORECASE)  # MPS3, and MPS4.


class DriveSettings(BoardSettings, frozen=True, kw_only=True):
    drive: Annotated[
        str,
        RunnerOption(
            "mps: where the board's drive is mounted.", "FOLDER", parse=os.fspath, is_required=True
        ),
    ] = ""
    console: Annotated[
        str, RunnerOption("mps: the controller's serial port.", "URL", is_required=True)
    ] = ""


@contextlib.contextmanager
def start(launch: Launch[DriveSettings]) -> Iterator[Started]:
    board = launch.firmware.board
    if board.mps is None:
        raise InputError(f"{board.name} has no [mps] table.")
    drive = Path(launch.settings.drive).expanduser()
    with (
        attach.start(launch) as target,
        open_port(launch.settings.console, _CONSOLE_BAUD) as console,
    ):
        _await_drive(drive, board.mps.images_dir, console, launch)
        install(launch.image, board, board.mps, drive, launch.log)
        _unmount(drive, launch)
        _reboot(console, launch)
        try:
            yield target
        finally:
            # What it said while loading is the only clue to a board that did not start.
            with contextlib.suppress(DeviceError):
                launch.log.note(
                    f"The controller printed:\n{console.read(0).decode(errors='replace')}"
                )


def _type(console: Link, command: str) -> None:
    """The first return ends any half-typed line. A line feed would stop the next boot."""
    for key in f"\r{command}\r":
        console.write(key.encode())
        console.pause(_KEY_SECONDS)


def _await_drive(
    drive: Path, images_dir: str, console: Link, launch: Launch[DriveSettings]
) -> None:
    if not (drive / "MB").is_dir():
        _type(console, "usb_on")
        deadline = console.clock() + min(launch.timeout, _MOUNT_SECONDS)
        while not (drive / "MB").is_dir() and console.clock() < deadline:
            console.pause(0.1)
    if not (drive / images_dir).is_dir():
        raise UnavailableError(
            f"There is no folder {drive / images_dir}. Mount the board's drive at {drive}, "
            f"and check that it holds the FPGA image for {launch.firmware.board.name}."
        )


def _unmount(drive: Path, launch: Launch[DriveSettings]) -> None:
    """A reboot pulls the drive from under the system."""
    if not drive.resolve().is_mount():
        return
    command = [str(find_tool("umount")), str(drive.resolve())]
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=launch.timeout)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        said = (error.stderr or b"").decode(errors="replace").strip()
        raise DeviceError(
            f"Cannot unmount {drive}, so the board was not rebooted: {said or error} Close what "
            "uses the drive, and mount it as your own user: by udisksctl, or with `user` in fstab."
        ) from None


def _reboot(console: Link, launch: Launch[DriveSettings]) -> None:
    """Return once the power has been off, so that the old firmware cannot answer for the new."""
    deadline = console.clock() + launch.timeout
    while console.read(0) and console.clock() < deadline:
        pass  # Text from an earlier boot.
    _type(console, "reboot")
    heard = b""
    while not _REBOOTED.search(heard) and console.clock() < deadline:
        heard = heard[-4096:] + console.read(deadline - console.clock())
    launch.log.note(f"The controller printed:\n{heard.decode(errors='replace')}")
    if not _REBOOTED.search(heard):
        raise DeviceError(
            f"The board's controller did not reboot it within {launch.timeout:g} s. Check that "
            f"{launch.settings.console} is its console, the first of the board's USB serial ports."
        )


RUNNER = Capabilities(DriveSettings, start, default_timeout=180)
