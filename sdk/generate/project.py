"""Writes generated folders: a standalone CMake project, a model library, or board support."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from armsdk.boards import Board, StandIn, ZephyrBoard
from armsdk.boards.board import no_board_support
from armsdk.generate.board_support import render_board
from armsdk.generate.folder import RECORD_FILE, update_folder
from armsdk.generate.marks import Marks, render_marked
from armsdk.generate.model import ModelSources, render_model
from armsdk.generate.sources import compiled, own_files, read_with_includes, user_files
from armsdk.generate.templates import Files, render
from armsdk.generate.zephyr import render_application
from armsdk.memory.plan import Area, MemoryPlan
from armsdk.program.plan import Program
from armsdk.support.resources import CMAKE_DIR

ELF_FILE = "firmware.elf"
ARCHIVE_FILE = "libmodel.a"
OBJECTS_FOLDER = ".objects"
_TOOLCHAIN = "arm-none-eabi-gcc.cmake"


@dataclass(frozen=True)
class Project:
    build_hash: str
    memory: MemoryPlan


def write_project(
    program: Program,
    board: Board,
    folder: Path,
    name: str,
    kernel_sources: Sequence[Path] = (),
    marks: Marks | None = None,
) -> Project:
    """The model and the test runner, as a project that needs no Python.

    Of a profile, which armsdk cannot start, it holds the model's library alone.
    """
    user_kernels, user_kernel_sources = user_files(kernel_sources, "model/kernels")
    model = render_model(program, board, name, kernel_sources)
    files = {f"model/{path}": data for path, data in model.files.items()}
    if isinstance(board, ZephyrBoard):
        files |= render_application(board, name, user_kernel_sources, profiled=bool(marks))
    else:
        files |= _render_own(board, model, compiled(files), user_kernel_sources, bool(marks))
    files |= user_kernels
    if marks:
        files["marked.c"] = render_marked(marks, model.memory)
    build_hash = _hash(files)
    if isinstance(board, ZephyrBoard) or not board.is_profile:
        files["image.c"] = render("image.c", name=name, build_hash=bytes.fromhex(build_hash))
    update_folder(folder, files)
    return Project(build_hash, model.memory)


def _render_own(
    board: Board,
    model: ModelSources,
    model_sources: list[str],
    user_kernel_sources: list[str],
    profiled: bool,
) -> Files:
    """What goes round a model on armsdk's own driver and board support."""
    runtime = own_files(["include/armsdk/*.h", "runtime/*.c", "drivers/ethos_u.c", "drivers/job.c"])
    kernels = own_files(f"kernels/{file}" for file in model.kernel_files)
    files = runtime | kernels | {_TOOLCHAIN: (CMAKE_DIR / _TOOLCHAIN).read_bytes()}
    image_sources, user_sources = [], user_kernel_sources
    if not board.is_profile:
        support = render_board(board)
        parts = ["runner.c", "frame.[ch]", "extras.h", "facts.c", *["profile.[ch]"] * profiled]
        runner = own_files(f"runner/{part}" for part in parts)
        files |= support.files | runner
        image_sources = support.own_sources + support.user_sources + compiled(runner)
        user_sources = support.user_sources + user_kernel_sources
    files["CMakeLists.txt"] = render(
        "CMakeLists.txt",
        board=board,
        model_sources=model_sources + compiled(runtime),
        kernel_sources=compiled(kernels),
        image_sources=image_sources,
        user_kernel_sources=user_kernel_sources,
        user_sources=user_sources,
        has_assembly=not all(path.endswith(".c") for path in user_sources),
        profiled=profiled,
    )
    return files


def write_library(
    program: Program, board: Board, folder: Path, name: str, *, kernel_sources: Sequence[Path] = ()
) -> None:
    """The model's own sources, for armsdk_add_model(), which compiles kernels where they are."""
    update_folder(folder, render_model(program, board, name, kernel_sources).files)


def write_board_support(board: Board, folder: Path, board_files: Sequence[Path]) -> None:
    """Board support for armsdk_add_board(), which runs this again if any of its inputs changes."""
    if isinstance(board, StandIn | ZephyrBoard):
        raise no_board_support(board)
    support = render_board(board)
    user_sources = [Path(path) for path in board.sources.startup + board.sources.uart]
    inputs = [*(path.resolve() for path in board_files), *read_with_includes(user_sources)]
    listing = render(
        "board.cmake", sources=support.own_sources + support.user_sources, inputs=inputs
    )
    update_folder(folder, support.files | {"board.cmake": listing})


def generated_names(name: str = "model") -> frozenset[str]:
    """Every file or folder that armsdk may write at the top of a generated folder."""
    project = {"CMakeLists.txt", _TOOLCHAIN, "image.c", "armsdk", "board", "model"}
    project |= {"marked.c", "prj.conf", ARCHIVE_FILE}
    weights = {f"{name}_{area}.bin" for area in Area if area.kind == "weights"}
    library = {f"{name}.h", f"{name}.c", f"{name}_weights.c", *weights}
    return frozenset({*project, *library, "board.cmake", RECORD_FILE, OBJECTS_FOLDER, ELF_FILE})


def _hash(files: Files) -> str:
    digest = hashlib.sha256()
    for name, data in sorted(files.items()):
        digest.update(f"{name}\0{len(data)}\0".encode())
        digest.update(data)
    return digest.hexdigest()
