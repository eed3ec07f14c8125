"""The commands that only state facts: inspect, boards, doctor and cmake-dir."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from armsdk.boards import builtin_board_names, load_board
from armsdk.cli import flags
from armsdk.cli.outputs import check_outputs
from armsdk.errors import ToolError
from armsdk.report.model import SCHEMA, as_json
from armsdk.report.terminal import print_pairs, print_table
from armsdk.support.output_files import write_whole
from armsdk.support.resources import CMAKE_DIR
from armsdk.support.sizes import format_size
from armsdk.workflow.sources import inspect_file
from armsdk.workflow.sources.facts import GraphFacts, ProgramFacts
from armsdk.workflow.tools.doctor import run_checks


@click.command()
@click.argument("file", type=flags.FILE)
@flags.json_facts
@flags.verbose
def inspect(file: Path, json_file: Path | None, verbose: bool) -> None:
    """Show the inputs, outputs, delegates, CPU operators, target and memory of a model FILE."""
    check_outputs({"JSON report": json_file}, [file])
    facts = inspect_file(file)
    if not _printed_as_json(facts, json_file):
        print_pairs(_describe_program(facts))


@click.command()
@flags.json_facts
def boards(json_file: Path | None) -> None:
    """List the built-in boards, and what has really been run on each."""
    known = [load_board(name) for name in builtin_board_names()]
    facts = [
        {
            "name": board.name,
            "description": board.description,
            "status": board.status,
            "cpu": board.cpu.name,
            "npu": board.npu.name,
            "other_npus": [npu for npu in board.npu.alternatives if npu != board.npu.name],
            "memory_modes": board.memory_modes,
            "runners": board.runners,
            "memory": {
                name: {"start": memory.start, "size": memory.size}
                for name, memory in board.memory.items()
            },
        }
        for board in known
    ]
    if not _printed_as_json({"schema": SCHEMA, "boards": facts}, json_file):
        rows = (
            (
                b.name,
                b.cpu.name,
                b.npu.name,
                format_size(b.sram.size),
                ", ".join(b.runners),
                b.status,
            )
            for b in known
        )
        print_table(
            ("Board", "CPU", "NPU", ">SRAM", "Runners, default first", "What has been run"), rows
        )


@click.command()
@flags.json_facts
def doctor(json_file: Path | None) -> int:
    """Check tools, versions and ports, and say how to get what is missing."""
    checks = run_checks()
    ready = all(check.ok for check in checks if check.required)
    if not _printed_as_json({"schema": SCHEMA, "ok": ready, "checks": checks}, json_file):
        rows = (
            ("ok" if c.ok else "MISSING" if c.required else "optional", c.name, c.detail)
            for c in checks
        )
        print_table(("", "Part", "Detail"), rows)
    return 0 if ready else ToolError.exit_status


@click.command("cmake-dir")
def cmake_dir() -> None:
    """Print the folder with armsdk-config.cmake and arm-none-eabi-gcc.cmake."""
    click.echo(CMAKE_DIR)


def _printed_as_json(facts: Any, json_file: Path | None) -> bool:
    if json_file == Path("-"):
        click.echo(as_json(facts), nl=False)
        return True
    if json_file:
        check_outputs({"JSON report": json_file})
        write_whole(json_file, as_json(facts))
    return False


def _describe_program(facts: ProgramFacts | GraphFacts) -> Iterator[tuple[str, str]]:
    if isinstance(facts, ProgramFacts):
        yield "Target", f"{facts.npu}, {facts.memory_mode}" if facts.npu else "no NPU"
    for port in (*facts.inputs, *facts.outputs):
        grid = f", scale {port.scale:.6g}, zero point {port.zero_point}" if port.scale else ""
        yield port.name, f"{port.dtype}{list(port.shape)} {port.layout or ''}".strip() + grid
    if isinstance(facts, GraphFacts):
        yield "Operators", ", ".join(f"{count} {kind}" for kind, count in facts.operators.items())
        yield "Weights", format_size(facts.weight_bytes)
        yield "Target", "none yet. `armsdk lower` compiles it, and shows its cycles and memory"
        return
    for index, stream in enumerate(facts.streams):
        sizes = {
            "commands": stream.command_bytes,
            "weights": stream.weight_bytes,
            "scratch": stream.scratch_bytes,
            "fast scratch": stream.fast_scratch_bytes,
        }
        parts = (f"{format_size(size)} of {part}" for part, size in sizes.items() if size)
        yield f"Delegate {index}", ", ".join(parts)
    for warning in facts.warnings:
        yield "Warning", warning
    if facts.npu_cycles_estimate:
        yield "NPU", f"{facts.npu_cycles_estimate:,} cycles (estimate)"
    yield "CPU", ", ".join(facts.cpu_ops) or "input and output conversion only"
    yield "Memory", f"{format_size(facts.ram_bytes)} RAM, {format_size(facts.sram_bytes)} in SRAM"
    if facts.has_state:
        yield "State", "kept between inferences"
    if facts.test_vectors:
        yield "Test cases", str(facts.test_vectors)
