"""Builds the test firmware of a program, or its library, with CMake and Ninja or with west."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from armsdk.boards import Board, ZephyrBoard
from armsdk.errors import ArmsdkError, InputError, MissingToolError, ToolError
from armsdk.generate.common_objects import LAUNCHER, CommonObjects
from armsdk.generate.marks import Marks
from armsdk.generate.project import ARCHIVE_FILE, ELF_FILE, OBJECTS_FOLDER, write_project
from armsdk.memory.plan import Area, MemoryPlan
from armsdk.program.packed import AREAS
from armsdk.program.plan import Program
from armsdk.support.digest import file_digest
from armsdk.support.host_files import full_disk, is_full
from armsdk.support.tools import find_tool

_COMPILER = "arm-none-eabi-gcc"
_STAMP = "configured-with"
# Meant for the host's compiler or another project, and no part of the build's hash.
_IGNORED_VARIABLES = re.compile(r"(C|CPP|ASM|LD)FLAGS|CPATH|C_INCLUDE_PATH|CMAKE_\w+|CC|ASM")
_OVERFLOW = re.compile(r"region `(\w+)' overflowed by (\d+) byte")
_ERROR_LINE = re.compile(
    r"error:|Error|ERROR|unknown command|undefined reference|multiple definition|cannot find"
)
_USER_FOLDERS = re.compile(r"board/user/|model/kernels/|undefined reference|multiple definition")


@dataclass(frozen=True)
class Firmware:
    """A built image with the test runner as its main."""

    elf: Path
    build_hash: str  # Hexadecimal SHA-256 of all sources, weights and settings.
    board: Board
    program: Program
    memory: MemoryPlan
    # Code and constants of the model library, without weights and streams. With Zephyr, all code.
    code_bytes: int
    input_addresses: tuple[int, ...]
    marks: Marks | None = None  # If it can count by layer.


def build_firmware(
    program: Program,
    board: Board,
    folder: Path,
    log: Path,
    *,
    name: str = "model",
    kernel_sources: Sequence[Path] = (),
    marks: Marks | None = None,
) -> Firmware:
    """Generate the project in `folder` and build firmware.elf there. Tools append to `log`."""
    folder = _usable(folder)
    project = write_project(program, board, folder, name, kernel_sources, marks)
    elf = folder / ELF_FILE
    _build(board, elf, log, bool(kernel_sources or board.sources.startup or board.sources.uart))

    symbols = _read_symbols(elf)
    code = "__text_region" if isinstance(board, ZephyrBoard) else "__libraries"
    start, end = f"{code}_start", f"{code}_end"
    inputs = [project.memory.buffers[port.tensor.buffer] for port in program.inputs]
    return Firmware(
        elf=elf,
        build_hash=project.build_hash,
        board=board,
        program=program,
        memory=project.memory,
        code_bytes=symbols[end] - symbols[start],
        input_addresses=tuple(_start(symbols, name, project.memory, a) + at for a, at in inputs),
        marks=marks,
    )


def _start(symbols: dict[str, int], name: str, plan: MemoryPlan, area: Area) -> int:
    if not plan.program.packed:
        return symbols[f"{name}_{area}"]
    before = (Area(x) for x in AREAS[: AREAS.index(area)] if x.startswith(area.role))
    return symbols[f"{name}_{area.role}_room"] + sum(plan.sizes[x] for x in before)


def build_archive(
    program: Program, board: Board, folder: Path, log: Path, *, kernel_sources: Sequence[Path] = ()
) -> Path:
    """For a profile: build libmodel.a, which holds the model, the driver and the kernels."""
    folder = _usable(folder)
    write_project(program, board, folder, "model", kernel_sources)
    _build(board, folder / ARCHIVE_FILE, log, bool(kernel_sources))
    return folder / ARCHIVE_FILE


def _usable(folder: Path) -> Path:
    folder = folder.resolve()
    if unusable := re.findall(r'[;"\\\n]|\$\(', str(folder)):
        raise InputError(
            f"CMake cannot build in {folder}, because of the {min(unusable)!r} in its path. "
            "Choose another --build-dir."
        )
    return folder


def _build(board: Board, product: Path, log: Path, has_user_code: bool) -> None:
    folder = product.parent
    objects = folder / OBJECTS_FOLDER
    linked = objects / "linked.sha256"
    last_digest = linked.read_bytes() if linked.is_file() else None
    for file in filter(Path.is_file, (folder / ELF_FILE, folder / ARCHIVE_FILE)):
        is_whole = file_digest(file).encode() == last_digest
        # Ninja would take a damaged product for a finished one. The other is of earlier sources.
        if is_whole != (file == product):
            file.unlink()
    stamp = objects / _STAMP
    was_configured = stamp.is_file()
    try:
        (_build_with_west if isinstance(board, ZephyrBoard) else _build_with_cmake)(
            board, product, log
        )
    except subprocess.CalledProcessError as error:
        product.unlink(missing_ok=True)  # It belongs to earlier sources.
        failure = _explain(error.output, board, log, has_user_code)
        if isinstance(failure, InputError) and not is_full(folder):
            raise failure from None
        # The tools may have left half a file, which they would take for a whole one.
        stamp.unlink(missing_ok=True)
        if is_full(folder):
            raise full_disk(folder) from None
        if not was_configured:
            raise failure from None
        _build(board, product, log, has_user_code)
    linked.write_bytes(file_digest(product).encode())


def _build_with_west(board: Board, product: Path, log: Path) -> None:
    assert isinstance(board, ZephyrBoard)
    folder, objects = product.parent, product.parent / OBJECTS_FOLDER
    build: list[str | Path] = [find_west(), "build", "-b", board.zephyr_settings.board]
    # Zephyr's cache also holds the lists of overlays and fragments.
    _configure([*build, "-d", objects, folder, "--cmake-only"], objects, log, repr(board.zephyr))
    _run([find_west(), "build", "-d", objects], log)
    shutil.copyfile(objects / "zephyr/zephyr.elf", product)


def _build_with_cmake(board: Board, product: Path, log: Path) -> None:
    folder, objects = product.parent, product.parent / OBJECTS_FOLDER
    common = CommonObjects(board, find_tool(_COMPILER), folder, objects)
    if _configure(_cmake_command(product), objects, log, common.settings):
        common.offer()
    _run([find_tool("cmake"), "--build", objects], log)
    common.keep()


def find_west() -> Path:
    """On PATH first, where an active Zephyr environment has its own."""
    if found := shutil.which("west"):
        return Path(found)
    raise MissingToolError("west", "Set up a Zephyr workspace, and put its west on PATH.")


def _cmake_command(product: Path) -> list[str | Path]:
    folder, kind = product.parent, "ARCHIVE" if product.name == ARCHIVE_FILE else "RUNTIME"
    return [
        *(find_tool("cmake"), "-S", folder, "-B", folder / OBJECTS_FOLDER, "-G", "Ninja"),
        f"-DCMAKE_MAKE_PROGRAM={find_tool('ninja')}",
        f"-DCMAKE_C_COMPILER={find_tool(_COMPILER)}",
        f"-DCMAKE_C_COMPILER_LAUNCHER={LAUNCHER}",
        "-DCMAKE_C_COMPILER_FORCED=ON",  # CMake's trial builds take longer than the real one.
        f"-DCMAKE_{kind}_OUTPUT_DIRECTORY={folder}",
    ]


def _configure(command: Sequence[str | Path], objects: Path, log: Path, *more: str) -> bool:
    """Whether it started afresh, as when the folder has moved: CMake keeps absolute paths."""
    stamp = objects / _STAMP
    settings = b"\0".join(map(os.fsencode, [*command, *more]))
    if stamp.is_file() and stamp.read_bytes() == settings:
        return False
    shutil.rmtree(objects, ignore_errors=True)
    _run(command, log)
    stamp.write_bytes(settings)
    return True


def _run(command: Sequence[str | Path], log: Path) -> None:
    environment = {k: v for k, v in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(k)}
    result = subprocess.run(
        command,
        env=environment | {"LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", encoding="utf-8", errors="replace") as file:
        file.write(f"$ {shlex.join(map(str, command))}\n{result.stdout}")
    result.check_returncode()


def _explain(output: str, board: Board, log: Path, has_user_code: bool) -> ArmsdkError:
    overflow = _OVERFLOW.search(output)
    if overflow and isinstance(board, ZephyrBoard):
        in_flash = overflow[1].upper() in ("FLASH", "ROM")
        return InputError(
            f"The firmware is {int(overflow[2]):,} bytes too large for Zephyr's region "
            f"{overflow[1]} on {board.name}. "
            + ("Try --flash-budget." if in_flash else "Try --sram-budget or another --memory-mode.")
        )
    if overflow:
        memory = overflow[1].removeprefix("memory_")
        size = board.memory[memory].size
        return InputError(
            f"The firmware does not fit {memory} on {board.name}: it needs "
            f"{size + int(overflow[2]):,} bytes, and there are {size:,}. Give it a larger memory "
            "in the [placement] table of a board file, or leave fewer operators on the CPU."
        )
    output = re.sub(r"(CMake Error.*:)\n", r"\1", output)  # Its message is on the next line.
    lines = [line.strip() for line in output.splitlines() if _ERROR_LINE.search(line)]
    # Compiler commands match too, because of -Werror.
    causes = [line for line in lines if " -o " not in line and not line.startswith("collect2")]
    cause = "\n".join(f"  {line}" for line in causes[:5])
    message = f"The firmware did not build:\n{cause}\nThe whole output is in {log}."
    is_users = has_user_code and _USER_FOLDERS.search(cause)
    return InputError(message) if is_users else ToolError(message)


def _read_symbols(elf: Path) -> dict[str, int]:
    with elf.open("rb") as file:
        return {
            symbol.name: symbol["st_value"]
            for section in ELFFile(file).iter_sections()
            if isinstance(section, SymbolTableSection)
            for symbol in section.iter_symbols()
        }
