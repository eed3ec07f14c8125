"""The command that checks armsdk's assumptions on a board or an FVP."""

from pathlib import Path
from typing import Any

import click

from armsdk.cli import flags
from armsdk.cli.outputs import check_outputs
from armsdk.deploy import RUNNER_OPTIONS
from armsdk.report.model import as_json
from armsdk.report.terminal import print_table
from armsdk.support.output_files import write_whole
from armsdk.workflow.tools import board_check


@click.command("check-board", cls=flags.CommandWithHeadings)
@flags.named("board", "npu", "memory_mode", "runner", *RUNNER_OPTIONS, "build_dir")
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
    report = board_check.check_board(flags.given_flags(given) | {"progress": click.echo})
    write_whole(json_file, as_json(report))
    print_table(
        ("", "Assumption", "Detail"),
        ((a.result.replace("fails", "FAILS"), a.name, a.detail) for a in report.assumptions),
    )
    if report.runner == "sim":
        click.echo("This was the simulator, which shares these assumptions and confirms none.")
    click.echo(f"Wrote {json_file}. It holds the board's settings, tool versions and the log.")
    return report.exit_status
