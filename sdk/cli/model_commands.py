"""The commands that take a MODEL: deploy, analyze, lower and build."""

from pathlib import Path
from typing import Any, Literal

import click

from armsdk.boards import board_files
from armsdk.cli import flags
from armsdk.cli.outputs import Kind, guarding
from armsdk.cli.project import choose, named_paths
from armsdk.data.files import save_outputs
from armsdk.data.folders import data_paths
from armsdk.errors import ArmsdkError, InputError
from armsdk.generate import write_board_support
from armsdk.report.model import as_json, stopped_run_json
from armsdk.report.page import analysis_page, report_page, stopped_run_page
from armsdk.report.terminal import print_analysis, print_lowering, print_pairs, print_report
from armsdk.support.output_files import write_whole
from armsdk.support.sizes import format_size
from armsdk.workflow import steps
from armsdk.workflow.build import build_library, build_product, open_workspace, write_depfile
from armsdk.workflow.prepare import Prepared
from armsdk.workflow.request import DEFAULT_BOARD, Options, Request, choose_board, make_request
from armsdk.workflow.shipping import prepare_to_ship, require_sound
from armsdk.workflow.stock_runner import program_warning
from armsdk.workflow.workspace import Workspace

optional_model = click.argument("model", type=flags.FILE, required=False)


@click.command()
@optional_model
@flags.lowering
@flags.firmware
@flags.running
@click.option("--save-outputs", "outputs_file", type=flags.FILE, help="Save what the device gave.")
@flags.json_file
@flags.html_file
def deploy(
    model: Path | None,
    outputs_file: Path | None,
    json_file: Path | None,
    html_file: Path | None,
    **given: Any,
) -> int:
    """Lower, build, run and compare, ending in a verdict.

    MODEL is a .py, .pt2, .onnx, .tflite, .pte or .bpte file. Without it: the one in
    [tool.armsdk] of pyproject.toml, or else the built-in example.
    """

    def write_stopped(error: ArmsdkError | None) -> None:
        if json_file:
            write_whole(json_file, stopped_run_json(error))
        if html_file:
            write_whole(html_file, stopped_run_page(error))

    model, options = choose(model, given)
    reports = _reports(json_file, html_file)
    with guarding({**reports, "file of outputs": outputs_file}, named_paths(model, options)):
        write_stopped(None)
        if html_file:
            options["analyze"] = True
        try:
            report = steps.deploy_model(model, **options)
        except ArmsdkError as error:
            write_stopped(error)
            raise
    print_report(report, with_trade_offs=_asks_for_trade_offs(options))
    if outputs_file and report.device_outputs:
        save_outputs(outputs_file, report.device_outputs)
    if json_file:
        write_whole(json_file, report.to_json())
    if html_file:
        write_whole(html_file, report_page(report))
    return report.exit_status


@click.command()
@optional_model
@flags.lowering
@flags.inputs
@flags.json_file
@flags.html_file
def analyze(
    model: Path | None, json_file: Path | None, html_file: Path | None, **given: Any
) -> None:
    """List each layer's accuracy, clipping and cycles, and say what to do about them."""
    model, options = choose(model, given)
    with guarding(_reports(json_file, html_file), named_paths(model, options)):
        analysis = steps.analyze_model(model, **options)
    print_analysis(analysis)
    if json_file:
        write_whole(json_file, as_json(analysis))
    if html_file:
        write_whole(html_file, analysis_page(model.name, analysis))


@click.command()
@optional_model
@click.option("-o", "--output", type=flags.FILE, required=True, help="The file to write.")
@click.option("--tosa", type=click.Choice(["int", "fp"]), help="Write TOSA, for no board.")
@flags.lowering
@flags.inputs
def lower(
    model: Path | None, output: Path, tosa: Literal["int", "fp"] | None, **given: Any
) -> None:
    """Lower MODEL to a .pte file, or to a .tosa file."""
    model, options = choose(model, given)
    with guarding({".tosa file" if tosa else ".pte file": output}, named_paths(model, options)):
        if tosa:
            if given["board"] or given["npu"]:
                raise InputError("--tosa takes the place of a board. Leave out --board and --npu.")
            data = steps.tosa_of(model, tosa, options)
        else:
            request = steps.unlowered_request(model, options)
            with open_workspace(request) as workspace:
                prepared = _sound(request, workspace, options)
            data = prepared.pte
            if warning := program_warning(prepared.program):
                print_pairs([("Warning", warning)])
    write_whole(output, data)
    click.echo(f"Wrote {output} ({format_size(len(data))})")


@click.command()
@optional_model
@flags.lowering
@flags.inputs
@flags.firmware
@click.option("--library", metavar="NAME", hidden=True)
@click.option("--depfile", type=flags.FILE, hidden=True)
@click.option("--board-support", is_flag=True, hidden=True)
def build(
    model: Path | None, library: str | None, depfile: Path | None, board_support: bool, **given: Any
) -> None:
    """Generate the CMake project in --build-dir, and build firmware.elf there.

    For a vendor's board it builds libmodel.a, whose header is model/model.h, unless --runner west
    asks for a Zephyr application.
    """
    # The hidden flags are how the CMake package calls armsdk.
    board_name = given["board"] or DEFAULT_BOARD
    if board_support:
        board = choose_board(board_name, given["npu"], given["memory_mode"])
        board = board.for_runner(given["runner"] or board.runners[0])
        write_board_support(board, given["build_dir"], board_files(board_name))
        return
    model, options = choose(model, given)
    request = make_request(model, options)
    with open_workspace(request, library or "model", to_keep=True) as workspace:
        prepared = _sound(request, workspace, options)
        if library is None:
            click.echo(f"Built {build_product(request, workspace, prepared)}")
            return
        build_library(request, workspace, prepared, library)
    if depfile:
        sources = [model, *prepared.dependencies.paths, *board_files(board_name), *request.kernels]
        vela_config = request.board.npu.vela_config
        for data in (request.calibration, request.inputs, request.labels, vela_config):
            sources += data_paths(data)
        write_depfile(depfile, request.build_dir / f"{library}.stamp", sources)


def _reports(json_file: Path | None, html_file: Path | None) -> dict[Kind, Path | None]:
    return {"JSON report": json_file, "HTML report": html_file}


def _asks_for_trade_offs(options: Options) -> bool:
    return any(key in options for key in ("optimize", "sram_budget", "verbose"))


def _sound(request: Request, workspace: Workspace, options: Options) -> Prepared:
    prepared, report = prepare_to_ship(request, workspace)
    print_lowering(report, with_trade_offs=_asks_for_trade_offs(options))
    require_sound(request, prepared, report)
    return prepared
