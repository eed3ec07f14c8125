"""Builds the main.c of an example around a saved model, and runs it on the simulator."""

import subprocess
import sys
import sysconfig
from pathlib import Path


def build_and_run(example: Path, work: Path, board: str) -> int:
    """`work` holds model.pt2 and calibration.npy."""
    tools, build = Path(sysconfig.get_path("scripts")), work.absolute() / "firmware"
    armsdk = [sys.executable, "-m", "armsdk"]
    package = subprocess.check_output([*armsdk, "cmake-dir"], text=True).strip()
    settings = [
        f"-DWORK={work.absolute()}",
        f"-DBOARD={board}",
        f"-DCMAKE_MAKE_PROGRAM={tools}/ninja",
    ]
    toolchain = f"--toolchain={package}/arm-none-eabi-gcc.cmake"
    for arguments in (
        ["-GNinja", "-S", example, "-B", build, toolchain, *settings],
        ["--build", build],
    ):
        subprocess.run(
            [tools / "cmake", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
        )
    print(f"\nRunning {example.name}/main.c:", flush=True)
    return subprocess.call([*armsdk, "run", str(build / "app.elf"), "--board", board])
