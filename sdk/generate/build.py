"""Builds the test firmware of a program with CMake and Ninja."""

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

from armsdk.boards import Board
from armsdk.errors import ArmsdkError, InputError, ToolError
from armsdk.generate.project import ELF_FILE, OBJECTS_FOLDER, write_project
from armsdk.memory.plan import MemoryPlan
from armsdk.program.plan import Program
from armsdk.support.tools import find_tool

# Meant for the host's compiler or another project, and no part of the build's hash.
_IGNORED_VARIABLES = re.compile(r"(C|CPP|ASM|LD)FLAGS|CPATH|C_INCLUDE_PATH|CMAKE_\w+|CC|ASM")
_OVERFLOW = re.compile(r"region `(\w+)' overflowed by (\d+) byte")
_ERROR_LINE = re.compile(r"error:|Error|undefined reference|multiple definition|cannot find")
_USER_FOLDERS = re.compile(r"board/user/|model/kernels/|undefined reference|multiple definition")


@dataclass(frozen=True)
class Firmware:
    """A built image with the test runner as its main."""

    elf: Path
    build_hash: str  # Hexadecimal SHA-256 of all sources, weights and settings.
    board: Board
    program: Program
    memory: MemoryPlan
    code_bytes: int  # Code and constants of the model library, without weights and streams.
    input_addresses: tuple[int, ...]


def build_firmware(
    program: Program,
    board: Board,
    folder: Path,
    log: Path,
    *,
    name: str = "model",
    kernel_sources: Sequence[Path] = (),
) -> Firmware:
    """Generate the project in `folder` and build firmware.elf there. Tools append to `log`."""
    folder = folder.resolve()
    if unusable := set(str(folder)) & set(';"\\\n'):
        raise InputError(
            f"CMake cannot build in {folder}, because of the {min(unusable)!r} in its path. "
            "Choose another --build-dir."
        )
    project = write_project(program, board, folder, name, kernel_sources)
    elf = folder / ELF_FILE
    try:
        _configure(folder, log)
        _run([find_tool("cmake"), "--build", folder / OBJECTS_FOLDER], log)
    except subprocess.CalledProcessError as error:
        elf.unlink(missing_ok=True)  # It belongs to earlier sources.
        has_user_code = bool(kernel_sources or board.sources.startup or board.sources.uart)
        raise _explain(error.output, board, log, has_user_code) from None

    symbols = _read_symbols(elf)
    inputs = [project.memory.buffers[port.tensor.buffer] for port in program.inputs]
    return Firmware(
        elf=elf,
        build_hash=project.build_hash,
        board=board,
        program=program,
        memory=project.memory,
        code_bytes=symbols["__libraries_end"] - symbols["__libraries_start"],
        input_addresses=tuple(symbols[f"{name}_{area}"] + offset for area, offset in inputs),
    )


def _configure(folder: Path, log: Path) -> None:
    """Start afresh if the folder or a tool has moved: CMake's cache holds absolute paths."""
    objects = folder / OBJECTS_FOLDER
    command: list[str | Path] = [
        *(find_tool("cmake"), "-S", folder, "-B", objects, "-G", "Ninja"),
        f"-DCMAKE_MAKE_PROGRAM={find_tool('ninja')}",
        f"-DCMAKE_C_COMPILER={find_tool('arm-none-eabi-gcc')}",
        f"-DCMAKE_RUNTIME_OUTPUT_DIRECTORY={folder}",
    ]
    stamp = objects / "configured-with"
    settings = b"\0".join(map(os.fsencode, command))
    if not stamp.is_file() or stamp.read_bytes() != settings:
        shutil.rmtree(objects, ignore_errors=True)
        _run(command, log)
        stamp.write_bytes(settings)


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
    if overflow := _OVERFLOW.search(output):
        memory = overflow[1].removeprefix("memory_")
        size = board.memory[memory].size
        return InputError(
            f"The firmware does not fit {memory} on {board.name}: it needs "
            f"{size + int(overflow[2]):,} bytes, and there are {size:,}. Give it a larger memory "
            "in the [placement] table of a board file, or leave fewer operators on the CPU."
        )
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
