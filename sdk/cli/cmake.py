"""The hidden commands through which the CMake package calls armsdk."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from armsdk.boards import board_files
from armsdk.cli import flags
from armsdk.cli.model_commands import summary_printer
from armsdk.cli.project import choose
from armsdk.data.folders import data_paths
from armsdk.generate import write_board_support
from armsdk.spec.option import read_options
from armsdk.support.output_files import write_whole
from armsdk.workflow import steps
from armsdk.workflow.request import BoardChoice, make_request


@click.command("cmake-model", hidden=True)
@click.argument("name")
@click.argument("model", type=flags.FILE)
@flags.up_to("build")
def cmake_model(model: Path, name: str, **given: Any) -> None:
    """Write the sources of a library NAME, and NAME.d with all that they were made from."""
    model, options = choose(model, given)
    request = make_request(model, options)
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
    write_board_support(
        chosen.for_runner(runner or chosen.runners[0]), build_dir, board_files(board)
    )


def _write_depfile(path: Path, target: Path, sources: Iterable[Path]) -> None:
    """Tell Make or Ninja which files `target` was made from."""
    escapes = str.maketrans({" ": r"\ ", "#": r"\#", "$": "$$"})

    def escaped(file: Path) -> str:
        return file.absolute().as_posix().translate(escapes)

    rule = " \\\n  ".join([f"{escaped(target)}:", *sorted(set(map(escaped, sources)))])
    write_whole(path, f"{rule}\n".encode(errors="surrogateescape"))
