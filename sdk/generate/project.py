"""Writes generated folders: a standalone CMake project, a model library, or board support."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from armsdk.boards import Board, StandIn, ZephyrBoard
from armsdk.boards.board import Runner, no_board_support
from armsdk.generate.board_support import render_board
from armsdk.generate.folder import RECORD_FILE, update_folder
from armsdk.generate.loader import Needs, render_loader
from armsdk.generate.marks import Marks, render_marked
from armsdk.generate.model import ModelSources, check_name, entry_name, render_model
from armsdk.generate.npu_site import stand_in_sites
from armsdk.generate.sources import compiled, own_files, read_with_includes, user_files
from armsdk.generate.templates import Files, render
from armsdk.generate.zephyr import render_application
from armsdk.memory.plan import MemoryPlan
from armsdk.program.plan import Program
from armsdk.support.resources import CMAKE_DIR

ELF_FILE = "firmware.elf"
ARCHIVE_FILE = "libmodel.a"
OBJECTS_FOLDER = ".objects"
_LAYER = "model.clayer.yml"
_RUNTIME_FILES = ("include/armsdk/*.h", "runtime/*.c", "drivers/ethos_u.c", "drivers/job.c")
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
        entries = [entry_name(name, method) for method in program.each_method]
        files["image.c"] = render(
            "image.c", name=name, entries=entries, build_hash=bytes.fromhex(build_hash)
        )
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
    library = _library(model)
    kernels = [path for path in compiled(library) if path.startswith("armsdk/kernels/")]
    files = library | {_TOOLCHAIN: (CMAKE_DIR / _TOOLCHAIN).read_bytes()}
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
        model_sources=model_sources + [path for path in compiled(library) if path not in kernels],
        kernel_sources=kernels,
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


def write_cmsis_layer(
    program: Program, board: Board, folder: Path, kernel_sources: Sequence[Path] = ()
) -> Path:
    """The model, the driver and the kernels as a layer of a CMSIS solution."""
    model = render_model(program, board, "model", kernel_sources)
    users, user_sources = user_files(kernel_sources, "model/kernels")
    files = {f"model/{path}": data for path, data in model.files.items()} | _library(model)
    files[_LAYER] = render(
        "clayer.yml", board=board, sources=compiled(files), user_sources=user_sources
    )
    update_folder(folder, files | users)
    return folder / _LAYER


def _library(model: ModelSources) -> Files:
    """What a model needs of armsdk's own sources."""
    loader = ["loader/*"] * bool(model.memory.program.packed)
    return own_files([*_RUNTIME_FILES, *loader, *(f"kernels/{x}" for x in model.kernel_files)])


def write_loader(board: Board, folder: Path, name: str, has: Needs) -> None:
    """For armsdk_add_loader()."""
    check_name(name)
    update_folder(folder, render_loader(board, name, has))


def write_board_support(
    described: Board, runner: Runner, folder: Path, board_files: Sequence[Path]
) -> None:
    """Board support for armsdk_add_board(), which runs this again if any of its inputs changes."""
    board = described.for_runner(runner)
    if isinstance(board, ZephyrBoard):
        raise no_board_support(board)
    support = render_board(board)
    if isinstance(board, StandIn):
        source, sites = "board/stand_in.c", stand_in_sites(described, board)
        support.files[source] = render("stand_in.c", board=board, sites=sites)
        support.own_sources.append(source)
    user_sources = [Path(path) for path in board.sources.startup + board.sources.uart]
    inputs = [*(path.resolve() for path in board_files), *read_with_includes(user_sources)]
    listing = render(
        "board.cmake", sources=support.own_sources + support.user_sources, inputs=inputs
    )
    update_folder(folder, support.files | {"board.cmake": listing})


def generated_names(name: str = "model") -> frozenset[str]:
    """Every file or folder that armsdk may write at the top of a generated folder."""
    project = {"CMakeLists.txt", _TOOLCHAIN, "image.c", "armsdk", "board", "model"}
    project |= {"marked.c", "prj.conf", ARCHIVE_FILE, _LAYER}
    library = {f"{name}.h", f"{name}.c", f"{name}_weights.c"}
    return frozenset({*project, *library, "board.cmake", RECORD_FILE, OBJECTS_FOLDER, ELF_FILE})


def _hash(files: Files) -> str:
    digest = hashlib.sha256()
    for name, data in sorted(files.items()):
        digest.update(f"{name}\0{len(data)}\0".encode())
        digest.update(data)
    return digest.hexdigest()
