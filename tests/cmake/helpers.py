"""Drives a user's CMake project, as the user would."""

import subprocess
from pathlib import Path

from armsdk.support.tools import find_tool

EXAMPLE = Path(__file__).parents[2] / "examples/firmware"


def as_sram_only(pte):
    """The adder has no weights, so its stream serves in any memory mode."""
    assert b"Shared_Sram" in pte
    return pte.replace(b"Shared_Sram", b"Sram_Only  ")


def run(*command, status=0):
    """Returns all that it prints. With `status=None` it must fail."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert result.returncode != 0 if status is None else result.returncode == status, result.stdout
    return result.stdout


class Project:
    def __init__(self, armsdk, source, folder, generator="Ninja", compiler="gcc"):
        self.armsdk, self.source, self.folder = armsdk, source, folder
        package = Path(run(armsdk, "cmake-dir").strip())
        self._settings = [
            "-G",
            generator,
            "--toolchain",
            package / f"arm-none-eabi-{compiler}.cmake",
        ]
        if generator == "Ninja":
            self._settings.append(f"-DCMAKE_MAKE_PROGRAM={find_tool('ninja')}")

    def configure(self, *settings, status=0):
        folders = ("-S", self.source, "-B", self.folder)
        return run(find_tool("cmake"), *folders, *self._settings, *settings, status=status)

    def build(self, target="all", status=0):
        command = (find_tool("cmake"), "--build", self.folder, "--target", target, "-j1")
        return run(*command, status=status)

    def simulate(self, name, board="corstone-300", status=0):
        return run(self.armsdk, "run", self.folder / f"{name}.elf", "--board", board, status=status)


def check_example(armsdk, folder, board="corstone-300"):
    """Builds examples/firmware with this armsdk command, and checks what it prints."""
    project = Project(armsdk, EXAMPLE, folder)
    project.configure(f"-DBOARD={board}")
    assert "warning:" not in project.build()
    assert project.simulate("app", board).splitlines() == [
        "tone: played 2 periods, heard 2",
        "tone: played 4 periods, heard 4",
        "tone: played 6 periods, heard 6",
        "stripes: drew horizontal, saw horizontal",
        "stripes: drew vertical, saw vertical",
    ]
