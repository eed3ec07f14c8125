"""Holds what armsdk assumes of a board or an FVP, mostly from reading, against the thing itself."""

import platform
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from armsdk.boards import Board
from armsdk.deploy import Connection, Inference, UnavailableError, connect
from armsdk.deploy.replies import Facts
from armsdk.errors import DeviceError
from armsdk.generate import build_firmware
from armsdk.generate.marks import LayerSpan, Marks
from armsdk.npu import run_stream
from armsdk.npu.timing import program_cycles
from armsdk.program.plan import Program
from armsdk.report.model import SCHEMA
from armsdk.spec.pmu import beat_bytes
from armsdk.workflow.device.profile import TRAFFIC_EVENTS
from armsdk.workflow.folder.workspace import open_workspace
from armsdk.workflow.request import make_request
from armsdk.workflow.tools.board_cases import COPY_CASE, case_program
from armsdk.workflow.tools.doctor import ToolStatus, run_checks

_SAMPLES = 3  # Each lands on the last one's cache lines.
_LOG_CHARACTERS = 20_000
_CLOCK_SECONDS = 1
_CLOCK_TOLERANCE = 0.1
_CACHES_SHIFT = 16  # CCR has the data cache's switch there, and the instruction cache's above.


class Assumption(Struct, frozen=True):
    name: str
    result: Literal["holds", "fails", "unchecked"]
    detail: str


class BoardReport(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    armsdk: str
    host: str
    runner: str
    assumptions: list[Assumption]
    device_error: bool  # Whether the device stopped answering, or never did.
    board: Board
    tools: list[ToolStatus]
    serial_log: str  # Its end.

    @property
    def exit_status(self) -> int:
        if self.device_error:
            return DeviceError.exit_status
        return int(any(assumption.result == "fails" for assumption in self.assumptions))


class BoardCheck:
    """Takes the model's place in a request, and so names the build directory."""


def check_board(options: Mapping[str, Any]) -> BoardReport:
    """A device that fails is a finding. Only one that is not there is an error."""
    request = make_request(BoardCheck(), options)
    settings = request.runner_settings()
    board = request.board.for_runner(request.runner)
    found: list[Assumption] = []
    device_error = False
    with open_workspace(request) as workspace:
        workspace.progress("Compiling the test cases")
        program, names = case_program(board)
        workspace.start_building(b"")
        marks = Marks([[LayerSpan(index, 0)] for index in range(len(names))], len(names))
        firmware = build_firmware(program, board, workspace.folder, workspace.log, marks=marks)
        workspace.progress(f"Starting {board.name} with the {request.runner} runner")
        try:
            with connect(firmware, settings, workspace.serial_log) as connection:
                detail = f"This build answers, and finds an {board.npu.name} that resets."
                found.append(Assumption("start", "holds", detail))
                for assumption in _examine(connection, program, names, board):
                    found.append(assumption)
        except UnavailableError:
            raise
        except DeviceError as error:
            found.append(Assumption("run" if found else "start", "fails", str(error)))
            device_error = True
        return BoardReport(
            armsdk=version("armsdk"),
            host=platform.platform(),
            runner=request.runner,
            assumptions=found,
            device_error=device_error,
            board=board,
            tools=run_checks(),
            serial_log=_end_of(workspace.serial_log),
        )


def _end_of(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace")[-_LOG_CHARACTERS:]


def _judged(name: str, holds: bool, detail: str) -> Assumption:
    return Assumption(name, "holds" if holds else "fails", detail)


def _examine(
    connection: Connection, program: Program, names: Sequence[str], board: Board
) -> Iterator[Assumption]:
    seeded = random.Random(0)
    samples = [[seeded.randbytes(p.tensor.size) for p in program.inputs] for _ in range(_SAMPLES)]
    runs = [connection.infer(sample) for sample in samples]
    yield from _arithmetic(program, names, samples, runs)
    repeats = connection.repeats
    yield _judged("serial line", not repeats, f"{repeats} requests had to be sent again.")
    last = runs[-1]
    if last.npu_cycles is None:
        yield Assumption("NPU counters", "unchecked", "This runner has no real counters.")
    else:
        estimate = program_cycles(program, board)
        detail = f"{last.npu_cycles:,} cycles, where the timing model estimates {estimate:,}."
        yield _judged("NPU cycle counter", last.npu_cycles > 0, detail)
        marked = connection.infer(samples[-1], TRAFFIC_EVENTS)
        yield from _profiling(marked, last, names, beat_bytes(board.npu.name))
    if last.cpu_cycles is not None:
        yield _judged("CPU cycle counter", last.cpu_cycles > 0, f"{last.cpu_cycles:,} cycles.")
    if facts := connection.facts():
        yield from _set_up(facts, board)
        if last.cpu_cycles is not None:  # Only there is the CPU's time the host's.
            yield _clock(connection, board)


def _arithmetic(
    program: Program,
    names: Sequence[str],
    samples: Sequence[Sequence[bytes]],
    runs: Sequence[Inference],
) -> Iterator[Assumption]:
    for name, call in zip(names, program.delegates, strict=True):
        expected = actual = b""
        for sample, run in zip(samples, runs, strict=True):
            given = dict(zip((port.tensor for port in program.inputs), sample, strict=True))
            expected += run_stream(call.stream, [given[tensor] for tensor in call.inputs])[0]
            actual += run.outputs[call.index]
        wrong = [at for at, (a, b) in enumerate(zip(actual, expected, strict=True)) if a != b]
        detail = f"All {len(actual):,} bytes equal the NPU model's."
        if wrong:
            window = slice(wrong[0] & ~3, (wrong[0] & ~3) + 16)
            detail = (
                f"{len(wrong):,} of {len(actual):,} bytes differ. From byte {window.start}, the "
                f"device has {actual[window].hex()} and the NPU model {expected[window].hex()}."
            )
        yield _judged(name, not wrong, detail)


def _profiling(
    marked: Inference, plain: Inference, names: Sequence[str], beat: int
) -> Iterator[Assumption]:
    counts = marked.layer_counts
    if counts is None or marked.outputs != plain.outputs:
        problem = "marks were lost" if counts is None else "the outputs changed"
        yield Assumption("profiling", "fails", f"With marks in the command streams, {problem}.")
        return
    cycles = {name: row[0] for name, row in zip(names, counts, strict=True)}
    yield _judged("profiling", all(cycles.values()), f"Cycles: {cycles}")
    index = names.index(COPY_CASE)
    _, _, sram_beats, _, external_beats = counts[index]
    beats, size = sram_beats + external_beats, len(plain.outputs[index])
    detail = f"{size} bytes were written in {beats} beats, taken to be {beat} bytes each."
    yield _judged("width of the ports", size <= beats * beat < 2 * size, detail)


def _set_up(facts: Facts, board: Board) -> Iterator[Assumption]:
    if board.npu.timing_adapters:
        are_set = bool(facts.timing_adapters_are_set)
        detail = "They hold their settings." if are_set else "None of the known version answers."
        yield _judged("timing adapters", are_set, detail)
    has_instruction_cache, has_data_cache = facts.clidr & 1, facts.clidr >> 1 & 1
    switches = has_data_cache | has_instruction_cache << 1
    detail = f"CPUID {facts.cpuid:#010x}, CLIDR {facts.clidr:#x}, CCR {facts.ccr:#x}."
    if switches:
        yield _judged("caches are on", facts.ccr >> _CACHES_SHIFT & switches == switches, detail)
    else:
        yield Assumption("caches are on", "unchecked", f"The CPU has none. {detail}")


def _clock(connection: Connection, board: Board) -> Assumption:
    def read() -> tuple[float, float]:
        facts = connection.facts()
        return facts.time_ms / 1000 if facts else 0, time.monotonic()

    device_start, host_start = read()
    time.sleep(_CLOCK_SECONDS)
    device_end, host_end = read()
    ratio = (device_end - device_start) / (host_end - host_start)
    stated = board.cpu.clock_hz / 1e6
    detail = f"About {ratio * stated:.0f} MHz, where cpu.clock_hz says {stated:g}."
    return _judged("CPU clock", abs(ratio - 1) < _CLOCK_TOLERANCE, detail)
