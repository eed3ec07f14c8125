"""The flags that several commands share. One that is not given stays None, or empty."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from armsdk.boards import Runner
from armsdk.spec.options import Allowance, Io, Layout, Objective, Precision, SigmoidForm

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
DATA = click.Path(path_type=Path)


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


def _group(*flags: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for add_flag in reversed(flags):
            command = add_flag(command)
        return command

    return decorate


def _switch(name: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, is_flag=True, default=None, help=help)


def _module_precisions(_: object, __: object, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as MODULE=PRECISION, for example head=a16w8.")
    return dict(pair.rsplit("=", 1) for pair in pairs)


verbose = click.option(
    "-v", "--verbose", is_flag=True, default=None, help="Show the log, and where an error arose."
)
board = _group(
    click.option("--board", help="A name from `armsdk boards` or a TOML file.  [corstone-320]"),
    click.option("--npu", help="Another NPU than the board's, such as ethos-u65-256."),
)
_preparation = _group(
    click.option("--scale", metavar="NUMBER", help="Multiplies decoded values.  [images: 1/255]"),
    click.option("--mean", metavar="A,B,...", help="Then subtracted: one, or one a channel."),
    click.option("--std", metavar="A,B,...", help="Then divided by, likewise."),
    click.option("--sample-rate", type=int, metavar="HZ", help="Refuse WAV files at any other."),
    _switch("--fit-length", "Pad or cut WAV files to the model's length."),
    click.option("--label-column", metavar="NAME", help="A CSV file's labels; or its number."),
    click.option("--classes", metavar="A,B,...", help="The labels' names, in the model's order."),
)
lowering = _group(
    board,
    click.option("--memory-mode", help="Shared_Sram, Sram_Only or Dedicated_Sram.  [the best]"),
    click.option(
        "--calibration",
        type=DATA,
        help="Samples to calibrate on: .npy, .npz, .pt, CSV, or a folder of images or WAV files.",
    ),
    _preparation,
    click.option(
        "--precision",
        type=_choice(*get_args(Precision), "auto"),
        help="Activation width. auto finds a cheap mix that reaches 30 dB or --min-sqnr.  "
        "[int8, with 16 bits where that loses too much]",
    ),
    click.option(
        "--module-precision",
        multiple=True,
        metavar="MODULE=PRECISION",
        callback=_module_precisions,
        help="The precision of one module and its children. Repeatable.",
    ),
    _switch("--tune/--no-tune", "Fit ranges and weights to the calibration data.  [on]"),
    click.option("--io", type=_choice(*get_args(Io)), help="The firmware's own tensors.  [float]"),
    click.option(
        "--layout", type=_choice(*get_args(Layout)), help="Their order at rank 4.  [nchw]"
    ),
    click.option(
        "--sigmoid", type=_choice(*get_args(SigmoidForm)), help="How to lower it.  [auto]"
    ),
    click.option("--optimize", type=_choice(*get_args(Objective)), help="Cycles or RAM.  [speed]"),
    click.option("--sram-budget", metavar="SIZE", help="A hard limit on SRAM, such as 256KiB."),
    _switch(
        "--fast-kernels/--no-fast-kernels",
        "Run the CPU's softmax, norms and matrix products in float32, not float64.  [on]",
    ),
    _switch("--require-npu", "Fail if anything but I/O conversion is left on the CPU."),
    click.option("--min-sqnr", type=float, metavar="DB", help="The least accuracy against float."),
    click.option(
        "--min-channel-sqnr", type=float, metavar="DB", help="The same for each slice of an output."
    ),
    click.option(
        "--max-top1-drop", type=float, metavar="POINTS", help="The most top-1 may fall.  [10]"
    ),
    click.option(
        "--allow",
        type=_choice(*get_args(Allowance)),
        multiple=True,
        help="Accept a ruined output, a lack of calibration or an unverified stream. Repeatable.",
    ),
    click.option("--build-dir", type=FOLDER, help="[armsdk-build/MODEL-BOARD]"),
    verbose,
)
runner = click.option("--runner", type=_choice(*get_args(Runner)), help="[the board's first]")
firmware = _group(
    click.option("--kernel", "kernels", type=FILE, multiple=True, help="C file with your kernels."),
    runner,
    _switch("--profile", "Report the NPU's cycles by layer, measured where the target can."),
)
inputs = _group(
    click.option("--inputs", type=DATA, help="Samples to run.  [the model's example]"),
    click.option("--labels", type=FILE, help="Their class indices, for top-1 accuracy."),
)
debug_port = click.option(
    "--debug-port", type=click.IntRange(1, 65535), help="sim: wait for a debugger on this port."
)
connection = _group(
    click.option("--port", metavar="URL", help="The board's UART: a device or any pyserial URL."),
    click.option("--timeout", type=float, metavar="SECONDS", help="For start-up and each request."),
    debug_port,
    click.option("--board-wait", type=float, metavar="SECONDS", help="Wait for a board in use."),
    click.option("--fvp", metavar="PROGRAM", help="fvp: the executable.  [by name on PATH]"),
    _switch("--fvp-fast", "fvp: fast mode, without cycle counts."),
    click.option("--gdb", metavar="PROGRAM", help="gdb: the executable."),
    click.option("--gdb-server", metavar="HOST:PORT", help="gdb: the server."),
    click.option("--gdb-command", "gdb_commands", multiple=True, help="gdb: run before loading."),
    click.option("--probe", metavar="ID", help="pyocd, west: the probe's unique ID."),
    click.option("--pyocd-target", metavar="NAME", help="pyocd: the target type."),
    click.option("--drive", metavar="FOLDER", help="mps: where the board's drive is mounted."),
    click.option("--console", metavar="URL", help="mps: the controller's serial port."),
)
running = _group(
    inputs,
    click.option("--expected", type=DATA, help="Outputs that the device must match."),
    click.option("--max-steps", type=int, help="Allowed distance in quantization steps.  [1]"),
    connection,
)
json_file = click.option("--json", "json_file", type=FILE, help="Write the report as JSON.")
html_file = click.option("--html", "html_file", type=FILE, help="Write the report as one page.")
# For commands that only state facts: with no FILE, JSON takes the place of the usual text.
json_facts = click.option(
    "--json",
    "json_file",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    is_flag=False,
    flag_value="-",
    help="Write JSON to FILE, or without FILE print it.",
)
