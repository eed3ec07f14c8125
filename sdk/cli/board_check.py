"""The command that checks armsdk's assumptions on a board or an FVP."""

from pathlib import Path
from typing import Any, cast

import click

from armsdk.cli import flags
from armsdk.cli.outputs import check_outputs
from armsdk.report.model import as_json
from armsdk.report.terminal import print_table
from armsdk.support.output_files import write_whole
from armsdk.workflow import board_check
from armsdk.workflow.request import Options


@click.command("check-board")
@flags.board
@click.option("--memory-mode", help="The one to try.  [the board's first]")
@flags.runner
@flags.connection
@click.option("--build-dir", type=flags.FOLDER, help="[armsdk-build/BoardCheck-BOARD]")
@click.option(
    "--json",
    "json_file",
    type=flags.FILE,
    default="armsdk-board-check.json",
    help="The file for a bug report.  [armsdk-board-check.json]",
)
@flags.verbose
def check_board(json_file: Path, **given: Any) -> int:
    """Check armsdk's assumptions on a board or an FVP, and write a file for a bug report.

    It loads test firmware, as deploy does. The exit status is 1 if an assumption fails, and 3 if
    the device does.
    """
    check_outputs({"JSON report": json_file})
    options = {key: value for key, value in given.items() if value not in (None, ())}
    report = board_check.check_board(cast(Options, options | {"progress": click.echo}))
    write_whole(json_file, as_json(report))
    print_table(
        ("", "Assumption", "Detail"),
        ((a.result.replace("fails", "FAILS"), a.name, a.detail) for a in report.assumptions),
    )
    if report.runner == "sim":
        click.echo("This was the simulator, which shares these assumptions and confirms none.")
    click.echo(f"Wrote {json_file}. It holds the board's settings, tool versions and the log.")
    return report.exit_status
