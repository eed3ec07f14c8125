import subprocess
from pathlib import Path

import pytest

from armsdk.generate import write_library
from armsdk.memory import plan_memory
from armsdk.support.resources import FIRMWARE_DIR
from tests.firmware.machine import Machine
from tests.generate.programs import board_for

HOST = Path(__file__).parent / "host"
COMPILER = [
    *("gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-fPIC"),
    '-DARMSDK_HARDWARE_HEADER="hardware.h"',
    *(f"-I{folder}" for folder in (HOST, FIRMWARE_DIR / "include", FIRMWARE_DIR / "kernels")),
]


@pytest.fixture(scope="session")
def host_objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    sources = [*FIRMWARE_DIR.glob("runtime/*.c"), HOST / "hardware.c", HOST / "mix.c"]
    sources += [FIRMWARE_DIR / "drivers" / name for name in ("job.c", "ethos_u.c")]
    subprocess.run([*COMPILER, "-c", *sources], cwd=folder, check=True)
    return sorted(folder.glob("*.o"))


@pytest.fixture
def machine_for(host_objects, tmp_path):
    """Compiles a program for the host. `sources` may replace hooks."""

    def build(program, board=None, sources=(), **settings):
        board = board or board_for(program.npu)
        write_library(program, board, tmp_path, "model", kernel_sources=[HOST / "mix.c"])
        inputs = ["model.c", "model_weights.c", *sources, *host_objects]
        subprocess.run([*COMPILER, "-shared", "-o", "model.so", *inputs], cwd=tmp_path, check=True)
        return Machine(tmp_path / "model.so", plan_memory(program, board), **settings)

    return build
