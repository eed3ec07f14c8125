"""The hidden commands through which the CMake package calls armsdk."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace

from armsdk.boards import board_files
from armsdk.boards.matching import check_match
from armsdk.cli import flags
from armsdk.cli.model_commands import summary_printer
from armsdk.cli.project import choose
from armsdk.data.folders import data_paths
from armsdk.generate import write_board_support, write_loader
from armsdk.generate.loader import Needs
from armsdk.program.packed import KernelGroup
from armsdk.spec.option import read_options
from armsdk.support.output_files import write_whole
from armsdk.support.sizes import parse_size
from armsdk.workflow import steps
from armsdk.workflow.request import BoardChoice, make_request


@click.command("cmake-model", hidden=True)
@click.argument("name")
@click.argument("model", type=flags.FILE)
@flags.up_to("build")
@click.option("--zephyr", is_flag=True)
def cmake_model(model: Path, name: str, zephyr: bool, **given: Any) -> None:
    """Write the sources of a library NAME, and NAME.d with all that they were made from."""
    model, options = choose(model, given)
    request = make_request(model, options)
    if zephyr:
        request = replace(request, board=request.board.under_zephyr())
    prepared = steps.generate(request, name, summary_printer(options))
    board = board_files(read_options(BoardChoice, options).board)
    sources = [model, *prepared.dependencies.paths, *board, *request.kernels]
    for data in (
        request.calibration,
        request.inputs,
        request.labels,
        request.anchors,
        request.board.npu.vela_config,
    ):
        sources += data_paths(data)
    _write_depfile(request.build_dir / f"{name}.d", request.build_dir / f"{name}.stamp", sources)


@click.command("cmake-board", hidden=True)
@flags.named("board", "runner", "build_dir")
def cmake_board(board: str, runner: Any, build_dir: Path) -> None:
    """Write a board's start-up code, UART and linker script."""
    chosen = BoardChoice(board=board).load()
    write_board_support(chosen, runner or chosen.runners[0], build_dir, board_files(board))


@click.command("cmake-loader", hidden=True)
@click.argument("name")
@flags.named("board", "npu", "build_dir")
@click.option("--sram", required=True)
@click.option("--external", default="0")
@click.option("--without", multiple=True, type=click.Choice(get_args(KernelGroup), False))
def cmake_loader(
    name: str, build_dir: Path, sram: str, external: str, without: tuple[str, ...], **given: Any
) -> None:
    """Write the sources of a loader NAME, and NAME.d with the board's files."""
    choice = read_options(BoardChoice, flags.given_flags(given))
    groups = [group for group in get_args(KernelGroup) if group not in without]
    has = Needs(parse_size(sram), parse_size(external), groups)
    write_loader(choice.load(), build_dir, name, has)
    _write_depfile(build_dir / f"{name}.d", build_dir / f"{name}.stamp", board_files(choice.board))


@click.command("cmake-match", hidden=True)
@click.argument("support")
@click.argument("targets", nargs=-1)
def cmake_match(support: str, targets: tuple[str, ...]) -> None:
    """Refuse models that cannot run on SUPPORT. TARGETS are each one's name, board and NPU."""
    models = {
        name: BoardChoice(board=board, npu=None if npu == "-" else npu).load()
        for name, board, npu in zip(targets[::3], targets[1::3], targets[2::3], strict=True)
    }
    check_match(BoardChoice(board=support).load(), models)


def _write_depfile(path: Path, target: Path, sources: Iterable[Path]) -> None:
    """Tell Make or Ninja which files `target` was made from."""
    escapes = str.maketrans({" ": r"\ ", "#": r"\#", "$": "$$"})

    def escaped(file: Path) -> str:
        return file.absolute().as_posix().translate(escapes)

    rule = " \\\n  ".join([f"{escaped(target)}:", *sorted(set(map(escaped, sources)))])
    write_whole(path, f"{rule}\n".encode(errors="surrogateescape"))
