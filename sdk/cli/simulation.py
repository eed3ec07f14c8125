"""The commands that use the simulator by itself: simulate and run."""

import sys
from pathlib import Path
from typing import Any

import click

from armsdk.cli import flags
from armsdk.cli.outputs import check_outputs
from armsdk.data.files import save_outputs
from armsdk.deploy import SimSettings
from armsdk.errors import InputError
from armsdk.report.text import count_of, debugger_prompt
from armsdk.sim import run_elf
from armsdk.spec.option import read_options
from armsdk.workflow.request import BoardChoice
from armsdk.workflow.tools.raw_stream import simulate_file


@click.command()
@click.argument("file", type=flags.FILE)
@click.option("--inputs", type=flags.FILE, help="Raw integers.  [input_0... in FILE]")
@click.option("--save-outputs", "outputs_file", type=flags.FILE, help="Save the raw outputs.")
@flags.verbose
def simulate(file: Path, inputs: Path | None, outputs_file: Path | None, verbose: bool) -> int:
    """Run Vela's raw output, FILE.npz, on the NPU model alone.

    If FILE holds its own inputs and expected_0..., the outputs must equal those.
    """
    check_outputs({"file of outputs": outputs_file}, [file, inputs])
    result = simulate_file(file, inputs)
    click.echo(f"Ran {count_of(len(result.outputs), 'sample')} on the model of {result.npu}.")
    if outputs_file:
        save_outputs(outputs_file, result.outputs)
        click.echo(f"Wrote {outputs_file}")
    if result.matches is not None:
        click.echo(f"The outputs {'equal' if result.matches else 'DIFFER from'} those in {file}.")
    return 1 if result.matches is False else 0


@click.command()
@click.argument("elf", type=flags.FILE)
@flags.named("board", "npu", "debug_port")
@click.option("--timeout", default=60.0, metavar="SECONDS", help="For the whole run.  [60]")
@flags.verbose
def run(elf: Path, timeout: float, **given: Any) -> int:
    """Run your own firmware, ELF, on the simulator and show its UART.

    The exit status is 0 if its main returns 0, and 1 if it returns anything else.
    """

    def show(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def explain(reason: str) -> None:
        click.echo(f"The simulated NPU stopped with a fault: {reason}", err=True)

    if not 0 < timeout < 1e6:
        raise InputError(f"--timeout cannot be {timeout}.")
    given = flags.given_flags(given)
    chosen = read_options(BoardChoice, given).load()
    debug_port = read_options(SimSettings, given).debug_port
    if debug_port:
        click.echo(debugger_prompt(elf, debug_port), err=True)
    status = run_elf(
        elf, chosen, show, timeout=timeout, debug_port=debug_port, on_npu_fault=explain
    )
    if status:
        click.echo(f"The program ended with status {status}.", err=True)
    return 1 if status else 0
