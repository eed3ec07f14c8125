"""The mps runner on a folder and two ptys. A stand-in controller boots what the folder holds."""

import contextlib
import errno
import os
import re
import select
from pathlib import Path

import pytest

from armsdk.boards import load_board
from armsdk.deploy import UnavailableError
from armsdk.deploy.log import open_log
from armsdk.deploy.runners import mps_drive
from armsdk.errors import DeviceError
from armsdk.sim.image import Image, Segment
from tests.deploy.bench import (
    boot,
    check_adder,
    in_background,
    open_connection,
    pty,
    relay,
    with_memory,
)

pytestmark = pytest.mark.xdist_group("adder")

USERS_FILE = b"TITLE: mine\r\n[IMAGES]\r\nTOTALIMAGES: 0\r\n"
AN547 = "MB/HBI0309C/AN547"
CPU_ADDRESSES = {0x0000_0000: 0x1000_0000, 0x0C00_0000: 0x7000_0000}


def make_drive(drive, images_dir=AN547):
    images_txt = drive / images_dir / "images.txt"
    images_txt.parent.mkdir(parents=True)
    images_txt.write_bytes(USERS_FILE)
    return images_txt


def install(drive, name="mps3-an547", start=0x1000_0000):
    board = load_board(name)
    placed = [(start, b"vector"), (start + 8, b"code!"), (0x7000_0004, b"data")]
    segments = tuple(Segment(board.memory_at(address), address, data) for address, data in placed)
    with open_log(drive / "log") as log:
        mps_drive.install(Image(Path(), segments, start, 0, 0), board, board.mps, drive, log)


@contextlib.contextmanager
def mps3(firmware, folder, drive, says):
    """Give the options for a board whose drive appears on `usb_on`, and is lost on `reboot`."""

    def run(stopping):
        typed = b""
        while not typed.endswith(b"\rreboot\r"):
            if stopping():
                return
            if select.select([console], [], [], 0.02)[0]:
                typed += os.read(console, 1)
                if typed.endswith(b"\rusb_on\r"):
                    make_drive(drive)
                    (drive / "mounted").touch()
        os.write(console, b"Rebooting...\r\nDisabling debug USB..\r\n%s\r\n" % says)
        assert not (drive / "mounted").exists()
        contents = {}
        text = (drive / AN547 / "images.txt").read_text()
        for address, name in re.findall(r"ADDRESS: (\w+).*?FILE: \\(\S+)", text, re.DOTALL):
            contents[CPU_ADDRESSES[int(address, 16)]] = (
                drive / name.replace("\\", "/")
            ).read_bytes()
            os.write(console, f"Image loaded from {name}\r\n".encode())
        with boot(with_memory(firmware, folder, contents)) as simulator:
            relay(simulator, uart, stopping)

    with pty() as (console, console_name), pty() as (uart, port), in_background(run):
        yield {"runner": "mps", "port": port, "console": console_name, "drive": str(drive)}


@pytest.fixture
def umount(tmp_path, monkeypatch):
    """A folder counts as mounted while it holds a file of that name, which this program removes."""
    program = tmp_path / "umount"
    program.write_text('#!/bin/sh\nrm "$1/mounted"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(Path, "is_mount", lambda path: (path / "mounted").exists())
    return program


@pytest.mark.parametrize("says", [b"Powering up system...", b"Clearing SCC CPUWAIT"])
def test_the_board_boots_from_the_files(adder_for, tmp_path, umount, says):
    firmware = adder_for("mps3-an547")
    with (
        mps3(firmware, tmp_path, tmp_path / "V2M MPS3", says) as settings,
        open_connection(firmware, tmp_path, **settings) as connection,
    ):
        check_adder(connection)
        assert connection.facts().timing_adapters_are_set
    assert "Image loaded from" in (tmp_path / "device.log").read_text()


@pytest.mark.parametrize(
    ("name", "images_dir", "start", "first", "second"),
    [
        ("mps3-an547", AN547, 0x1000_0000, ["ADDRESS: 0x00000000"], ["ADDRESS: 0x0C000000"]),
        (
            "mps3-an552",
            "MB/HBI0309C/AN552",
            0x1000_0000,
            ["ADDRESS: 0x00000000"],
            ["ADDRESS: 0x0C000000"],
        ),
        (
            "mps4-fi101",
            "MB/HBI0376B/FI101",
            0x1100_0000,
            ["PORT: 2", "ADDRESS: 0x00_1100_0000"],
            ["PORT: 1", "ADDRESS: 0x00_7000_0000"],
        ),
    ],
)
def test_the_files_on_the_drive(tmp_path, name, images_dir, start, first, second):
    images_txt = make_drive(tmp_path, images_dir)
    install(tmp_path, name, start)
    update = "UPDATE: RAM" if "mps4" in name else "UPDATE: AUTO"
    assert images_txt.read_bytes().decode().split("\r\n")[1:] == [
        "[IMAGES]",
        "TOTALIMAGES: 2",
        "",
        *(f"IMAGE0{line}" for line in [*first, update, r"FILE: \SOFTWARE\armsdk0.bin"]),
        "",
        *(f"IMAGE1{line}" for line in [*second, update, r"FILE: \SOFTWARE\armsdk1.bin"]),
        "",
    ]
    assert {path.name: path.read_bytes() for path in (tmp_path / "SOFTWARE").iterdir()} == {
        "armsdk0.bin": b"vector\0\0code!\0\0\0",
        "armsdk1.bin": b"\0\0\0\0data",
    }


def test_every_version_of_the_users_file_is_kept_once(tmp_path):
    images_txt = make_drive(tmp_path)
    install(tmp_path)
    install(tmp_path)
    edited = images_txt.read_bytes() + b";my note\r\n"
    for content in edited, USERS_FILE:
        images_txt.write_bytes(content)
        install(tmp_path)
    copies = {path.name: path.read_bytes() for path in images_txt.parent.glob("*.0*")}
    assert copies == {"images.000": USERS_FILE, "images.001": edited}


@pytest.mark.parametrize("failing_sync", range(7))
def test_a_full_drive_leaves_the_users_file_whole(tmp_path, monkeypatch, failing_sync):
    images_txt, syncs = make_drive(tmp_path), iter(range(99))

    def sync(_):
        if next(syncs) == failing_sync:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(DeviceError, match=r"Cannot write to the board's drive.*No space left"):
        install(tmp_path)
    assert images_txt.read_bytes() == USERS_FILE
    assert not list(tmp_path.rglob("*.tmp"))


def test_a_missing_drive_a_silent_controller_and_a_busy_drive(adder_for, tmp_path, umount):
    firmware, drive = adder_for("mps3-an547"), tmp_path / "drive"
    with pty() as (_, console), pty() as (_, port):
        settings = {"runner": "mps", "port": port, "console": console, "drive": str(drive)}
        with pytest.raises(UnavailableError, match="Mount the board's drive"):
            open_connection(firmware, tmp_path, timeout=0.1, **settings)
        assert not drive.exists()
        make_drive(drive)
        with pytest.raises(DeviceError, match=r"controller did not reboot it within 0\.1 s"):
            open_connection(firmware, tmp_path, timeout=0.1, **settings)
        (drive / "mounted").touch()
        umount.write_text("#!/bin/sh\necho target is busy. >&2; exit 32\n")
        with pytest.raises(DeviceError, match=r"not rebooted: target is busy\."):
            open_connection(firmware, tmp_path, **settings)
