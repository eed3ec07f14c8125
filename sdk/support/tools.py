"""Finds the external programs that armsdk runs."""

import os
import shutil
import sysconfig
from pathlib import Path

from armsdk.errors import MissingToolError

ADVICE = {
    "arm-none-eabi-gcc": "Install it with `apt install gcc-arm-none-eabi libnewlib-arm-none-eabi`, "
    "or put the Arm GNU Toolchain on PATH.",
    "qemu-system-arm": "Install it with `apt install qemu-system-arm`, or put QEMU 7.2 or later "
    "on PATH.",
    "gdb-multiarch": "Install it with `apt install gdb-multiarch`.",
    "cmake": "Install it with `pip install cmake`.",
    "ninja": "Install it with `pip install ninja`.",
}


def find_tool(program: str) -> Path:
    """Look beside the running Python, where pip puts CMake and Ninja, and then on PATH."""
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    found = shutil.which(program, path=search)
    if found is None:
        raise MissingToolError(program, ADVICE.get(program, "Install it and put it on PATH."))
    return Path(found)
