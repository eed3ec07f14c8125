"""The commands that take a MODEL: deploy, analyze, lower, pack and build."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from armsdk.cli import flags
from armsdk.cli.outputs import guarding
from armsdk.cli.own_files import OutputKind, signed
from armsdk.cli.project import choose, named_paths
from armsdk.data.files import save_outputs
from armsdk.errors import ArmsdkError, InputError
from armsdk.generate.loader import Needs
from armsdk.report.model import as_json, stopped_run_json
from armsdk.report.page import analysis_page, report_page, stopped_run_page
from armsdk.report.terminal import print_analysis, print_lowering, print_report
from armsdk.spec.option import Heading
from armsdk.support.output_files import write_whole
from armsdk.support.sizes import format_size
from armsdk.workflow import api, steps
from armsdk.workflow.request import make_request
from armsdk.workflow.sources.opened import TosaProfile

optional_model = click.argument("model", type=flags.FILE, required=False)
output_file = click.option(
    "-o",
    "--output",
    cls=flags.Flag,
    heading=Heading.EVERYDAY,
    type=flags.FILE,
    required=True,
    help="The file to write.",
)


@click.command(cls=flags.CommandWithHeadings)
@optional_model
@flags.up_to("run")
@flags.output("--save-outputs", "outputs_file", "Save what the device gave.")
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

    MODEL is a .py, .pt2, .onnx, .tflite, .pte, .bpte or .pack file. Without it: the one in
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
            report = api.deploy_model(model, **options)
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


@click.command(cls=flags.CommandWithHeadings)
@optional_model
@flags.up_to("lower")
@flags.json_file
@flags.html_file
def analyze(
    model: Path | None, json_file: Path | None, html_file: Path | None, **given: Any
) -> None:
    """List each layer's accuracy, clipping and cycles, and say what to do about them."""
    model, options = choose(model, given)
    with guarding(_reports(json_file, html_file), named_paths(model, options)):
        analysis = api.analyze_model(model, **options)
    print_analysis(analysis)
    if json_file:
        write_whole(json_file, as_json(analysis))
    if html_file:
        write_whole(html_file, analysis_page(model.name, analysis))


@click.command(cls=flags.CommandWithHeadings)
@optional_model
@output_file
@click.option("--tosa", type=click.Choice(["int", "fp"]), help="Write TOSA, for no board.")
@flags.up_to("lower")
def lower(model: Path | None, output: Path, tosa: TosaProfile | None, **given: Any) -> None:
    """Lower MODEL to a .pte file, or to a .tosa file."""
    model, options = choose(model, given)
    with guarding({".tosa file" if tosa else ".pte file": output}, named_paths(model, options)):
        if tosa and (given["board"] or given["npu"]):
            raise InputError("--tosa takes the place of a board. Leave out --board and --npu.")
        request = make_request(model, options)
        data = (
            steps.as_tosa(request, tosa) if tosa else steps.lower(request, summary_printer(options))
        )
    write_whole(output, signed(data))
    click.echo(f"Wrote {output} ({format_size(len(data))})")


@click.command(cls=flags.CommandWithHeadings)
@optional_model
@output_file
@flags.up_to("lower")
def pack(model: Path | None, output: Path, **given: Any) -> None:
    """Write MODEL as a .pack file, which firmware can load without being linked again."""
    model, options = choose(model, given)
    if output.suffix.lower() != ".pack":
        raise InputError(f"A packed model's name must end in .pack, and {output} does not.")
    with guarding({"packed model": output}, named_paths(model, options)):
        data = steps.pack(make_request(model, options), summary_printer(options))
    write_whole(output, data)
    needs = Needs.of(data)
    loader = f"SRAM {needs.sram}" + f" EXTERNAL {needs.external}" * bool(needs.external)
    groups = f", with the kernels for {' and '.join(needs.groups)}" * bool(needs.groups)
    click.echo(f"Wrote {output} ({format_size(len(data))}). Its loader needs {loader}{groups}.")


@click.command(cls=flags.CommandWithHeadings)
@optional_model
@flags.up_to("build")
@click.option(
    "--cmsis",
    cls=flags.Flag,
    heading=Heading.FIRMWARE,
    is_flag=True,
    help="Write a layer for CMSIS-Toolbox and Keil Studio, and compile nothing.",
)
def build(model: Path | None, cmsis: bool, **given: Any) -> None:
    """Generate the CMake project in --build-dir, and build firmware.elf there.

    For a vendor's board it builds libmodel.a, whose header is model/model.h, unless --runner west
    asks for a Zephyr application.
    """
    model, options = choose(model, given)
    path = steps.build(make_request(model, options), summary_printer(options), as_cmsis_layer=cmsis)
    click.echo(f"{'Wrote' if cmsis else 'Built'} {path}")


def summary_printer(options: Mapping[str, Any]) -> steps.Show:
    return partial(print_lowering, with_trade_offs=_asks_for_trade_offs(options))


def _reports(json_file: Path | None, html_file: Path | None) -> dict[OutputKind, Path | None]:
    return {"JSON report": json_file, "HTML report": html_file}


def _asks_for_trade_offs(options: Mapping[str, Any]) -> bool:
    return any(key in options for key in ("optimize", "sram_budget", "verbose"))
