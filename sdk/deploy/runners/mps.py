"""Puts the image on an MPS3 or MPS4 board's drive, and reboots it through its controller."""

import contextlib
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from armsdk.deploy.errors import UnavailableError
from armsdk.deploy.launch import Job, Target
from armsdk.deploy.links import Link, open_port
from armsdk.deploy.runners import attach
from armsdk.deploy.runners.mps_drive import install
from armsdk.errors import DeviceError, InputError
from armsdk.support.tools import find_tool

_CONSOLE_BAUD = 115200
_KEY_SECONDS = 0.05  # The controller's console is made for typing, and drops faster input.
_MOUNT_SECONDS = 15
_REBOOTED = re.compile(rb"Powering up|Clearing SCC CPUWAIT", re.IGNORECASE)  # MPS3, and MPS4.


@contextlib.contextmanager
def start(job: Job) -> Iterator[Target]:
    board = job.firmware.board
    if board.mps is None:
        raise InputError(f"{board.name} has no [mps] table.")
    drive = Path(str(job.settings.drive)).expanduser()
    with (
        attach.start(job) as target,
        open_port(str(job.settings.console), _CONSOLE_BAUD) as console,
    ):
        _await_drive(drive, board.mps.images_dir, console, job)
        install(job.image, board, board.mps, drive, job.log)
        _unmount(drive, job)
        _reboot(console, job)
        try:
            yield target
        finally:
            # What it said while loading is the only clue to a board that did not start.
            with contextlib.suppress(DeviceError):
                job.log.note(f"The controller printed:\n{console.read(0).decode(errors='replace')}")


def _type(console: Link, command: str) -> None:
    """The first return ends any half-typed line. A line feed would stop the next boot."""
    for key in f"\r{command}\r":
        console.write(key.encode())
        console.pause(_KEY_SECONDS)


def _await_drive(drive: Path, images_dir: str, console: Link, job: Job) -> None:
    if not (drive / "MB").is_dir():
        _type(console, "usb_on")
        deadline = console.clock() + min(job.timeout, _MOUNT_SECONDS)
        while not (drive / "MB").is_dir() and console.clock() < deadline:
            console.pause(0.1)
    if not (drive / images_dir).is_dir():
        raise UnavailableError(
            f"There is no folder {drive / images_dir}. Mount the board's drive at {drive}, "
            f"and check that it holds the FPGA image for {job.firmware.board.name}."
        )


def _unmount(drive: Path, job: Job) -> None:
    """A reboot pulls the drive from under the system."""
    if not drive.resolve().is_mount():
        return
    command = [str(find_tool("umount")), str(drive.resolve())]
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=job.timeout)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        said = (error.stderr or b"").decode(errors="replace").strip()
        raise DeviceError(
            f"Cannot unmount {drive}, so the board was not rebooted: {said or error} Close what "
            "uses the drive, and mount it as your own user: by udisksctl, or with `user` in fstab."
        ) from None


def _reboot(console: Link, job: Job) -> None:
    """Return once the power has been off, so that the old firmware cannot answer for the new."""
    deadline = console.clock() + job.timeout
    while console.read(0) and console.clock() < deadline:
        pass  # Text from an earlier boot.
    _type(console, "reboot")
    heard = b""
    while not _REBOOTED.search(heard) and console.clock() < deadline:
        heard = heard[-4096:] + console.read(deadline - console.clock())
    job.log.note(f"The controller printed:\n{heard.decode(errors='replace')}")
    if not _REBOOTED.search(heard):
        raise DeviceError(
            f"The board's controller did not reboot it within {job.timeout:g} s. Check that "
            f"{job.settings.console} is its console, the first of the board's USB serial ports."
        )
