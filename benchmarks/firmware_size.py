"""Measure the code size and the CPU instructions of one delegate with a 1x3x96x96 input.

    python -m benchmarks.firmware_size [--board corstone-300]

The model is MobileNetV1 in int8. Instructions are counted on the simulator, without the NPU's work.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

import armsdk
from armsdk.boards import Board, load_board
from armsdk.sim import run_elf
from armsdk.spec.options import Io
from armsdk.support.resources import CMAKE_DIR
from armsdk.support.tools import find_tool
from testkit.models import MODEL_CASES

PROGRAMS = Path(__file__).parent / "firmware_programs"
INSTRUCTION_TARGETS: dict[Io, int] = {"float": 57_000, "quantized": 1_000}
CODE_TARGET = 2_600
IMAGE_TARGET = 6_144


def build_programs(pte: Path, board: Board, folder: Path) -> None:
    settings = {
        "CMAKE_TOOLCHAIN_FILE": CMAKE_DIR / "arm-none-eabi-gcc.cmake",
        "CMAKE_MAKE_PROGRAM": find_tool("ninja"),
        "CMAKE_BUILD_TYPE": "MinSizeRel",
        "ARMSDK_CPU": board.cpu.name,
        "BOARD": board.name,
        "MODEL": pte,
    }
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    for arguments in ["-S", PROGRAMS, "-B", folder, "-GNinja", *definitions], ["--build", folder]:
        subprocess.run([find_tool("cmake"), *arguments], check=True, stdout=subprocess.DEVNULL)


def image_bytes(elf: Path) -> int:
    """All that is loaded, but for weights and command streams."""
    with elf.open("rb") as file:
        image = ELFFile(file)
        loaded = sum(segment["p_filesz"] for segment in image.iter_segments("PT_LOAD"))
        weights = (s["sh_size"] for s in image.iter_sections() if s.name.endswith("_weights"))
        return int(loaded - sum(weights))


def printed_number(elf: Path, board: Board) -> int:
    output = bytearray()
    if run_elf(elf, board, output.extend, timeout=60) != 0:
        raise SystemExit(f"{elf.name} failed.")
    return int(output)


def show(measure: str, value: int, target: int) -> None:
    print(f"{measure:<58}{value:>8,}{target:>8,}  {'met' if value <= target else 'MISSED'}")


def measure(board: Board, io: Io, folder: Path) -> None:
    case = MODEL_CASES["mobilenet_v1"]()
    report = armsdk.deploy_model(
        case.module,
        inputs=case.evaluation[0],
        calibration=case.calibration,
        board=board.name,
        precision="int8",
        allow=["loss"],  # Its weights are untrained, and only its size matters here.
        io=io,
        build_dir=folder / "test",
    )
    if report.verdict != "pass" or report.delegates != 1 or report.cpu_instructions is None:
        raise SystemExit("The model did not pass as one delegate on the simulator.")
    build_programs(folder / "test/lowered.pte", board, folder / "programs")

    if io == "float":
        show("code_bytes, float I/O", report.code_bytes, CODE_TARGET)
        whole = image_bytes(folder / "programs/minimal.elf")
        show("Whole image with a minimal main, float I/O", whole, IMAGE_TARGET)
    target = INSTRUCTION_TARGETS[io]
    show(f"cpu_instructions, {io} I/O", report.cpu_instructions, target)
    with_cache = printed_number(folder / "programs/with_cache.elf", board)
    show("  the same, maintaining a 32 KiB write-back data cache", with_cache, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--board", choices=["corstone-300", "corstone-320"], default="corstone-300")
    board = load_board(parser.parse_args().board)
    print(f"{board.name:<58}{'value':>8}{'target':>8}")
    for io in INSTRUCTION_TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            measure(board, io, Path(folder))


if __name__ == "__main__":
    main()
