"""The `armsdk` command."""

import gc
import io
import signal
import sys
import traceback
from typing import NoReturn

import click

from armsdk.cli.board_check import check_board
from armsdk.cli.cmake import cmake_board, cmake_loader, cmake_match, cmake_model
from armsdk.cli.compare import compare
from armsdk.cli.facts import boards, cmake_dir, doctor, inspect
from armsdk.cli.model_commands import analyze, build, deploy, lower, pack
from armsdk.cli.simulation import run, simulate
from armsdk.errors import ArmsdkError
from armsdk.support.host_files import reporting_file_faults
from armsdk.support.host_memory import reporting_out_of_memory
from armsdk.support.process import owning_process

_INTERRUPTED = 130
# New graph nodes keep triggering collections, and each full one walks all of PyTorch's heap.
_RARE_COLLECTIONS = 50_000, 20, 100


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="armsdk")
def armsdk() -> None:
    """Take a PyTorch model to Arm Ethos-U firmware, and check what the device computes.

    \b
    Exit status: 0 done (deploy: compared and passed), 1 outputs differ or a threshold was missed,
    2 bad input or request, 3 a tool or the device failed, 4 nothing to compare with.
    """


for _command in (deploy, analyze, lower, build, inspect, simulate, run, boards, doctor, cmake_dir):
    armsdk.add_command(_command)
for _command in (pack, compare, check_board, cmake_model, cmake_board, cmake_loader, cmake_match):
    armsdk.add_command(_command)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as for Ctrl-C.
    gc.set_threshold(*_RARE_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding == "ascii":
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # As click does.
    sys.exit(run_command(sys.argv[1:]))


def run_command(arguments: list[str]) -> int:
    """Give the exit status. Whatever goes wrong is one message, and never status 0 or 1."""
    try:
        with owning_process(), reporting_out_of_memory(), reporting_file_faults():
            return int(armsdk.main(arguments, "armsdk", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        click.echo("Interrupted.", err=True)
        return _INTERRUPTED
    except Exception as error:
        if {"-v", "--verbose"} & set(arguments):
            traceback.print_exc()
        if isinstance(error, ArmsdkError):
            click.echo(f"Error: {error}", err=True)
            return error.exit_status
        click.echo(f"Error: unexpected {type(error).__name__}: {error}. -v shows where.", err=True)
        return ArmsdkError.exit_status
