"""Print the tables of benchmarks/performance.md: armsdk beside stock.

    python -m benchmarks.performance [MODEL ...] [--board BOARD] [--jobs N] [--stock FILE]

PyTorch models run beside stock ExecuTorch, and .tflite models beside plain Vela, always at int8
and in stock's memory mode. Cycles are the timing model's estimates, and Vela's stand beside them.
Lowering time is CPU time from the model to the checked .pte, that of child processes included,
with an empty cache and without imports.
"""

import argparse
import gc
import itertools
import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import psutil
import torch

import armsdk
from armsdk.boards import Board, load_board
from armsdk.boards.timing import memory_timings
from armsdk.lower.compile import VelaSettings, run_vela
from armsdk.memory import plan_memory
from armsdk.npu.timing import Memories, estimate_stream, program_cycles
from armsdk.program.plan import Program
from armsdk.program.reader import read_program
from armsdk.spec.npu import MemoryMode
from testkit import stock
from testkit.models import CALIBRATION_SAMPLES, CASES, MODEL_CASES, Case

BOARDS = {"corstone-300": "ethos-u55-128", "corstone-320": "ethos-u85-256"}
LEAN: armsdk.Options = {"io": "quantized", "layout": "nhwc"}
CONVOLUTIONAL = ("ds_cnn", "resnet8", "mobilenet_v1", "mobilenet_v2")
CHECKED_SAMPLES = 2

Source = Callable[[], Case] | Path


class Build(NamedTuple):
    cycles: int
    vela_cycles: int
    ram_bytes: int
    seconds: float | None
    floor: int = 0  # The cycles if each operation took only as long as its busiest unit.


@dataclass(frozen=True)
class Result:
    name: str
    npu: str
    stock: Build
    default: Build  # With stock's interface.
    smallest: Build  # With --optimize size and, from PyTorch, the quantized NHWC interface.

    def ratios(self) -> dict[str, float]:
        ratios = {
            "Default: cycles": self.default.cycles / self.stock.cycles,
            "Its floor": self.default.floor / self.stock.cycles,
            "By Vela": self.default.vela_cycles / self.stock.vela_cycles,
            "Default: RAM": self.default.ram_bytes / self.stock.ram_bytes,
            "Smallest: cycles": self.smallest.cycles / self.stock.cycles,
            "Smallest: RAM": self.smallest.ram_bytes / self.stock.ram_bytes,
        }
        if self.default.seconds and self.stock.seconds:
            ratios["Default: lowering time"] = self.default.seconds / self.stock.seconds
        return ratios


def groups(shared: Path) -> dict[str, dict[str, Source]]:
    """The trained networks and the .tflite files lie beside the project, if they are there."""
    trained = shared / "trained" / "models.py"
    cases = runpy.run_path(str(trained))["LOCAL_CASES"] if trained.exists() else {}
    files = sorted(shared.glob("outside/*/model.tflite"))
    return {
        "Seeded models, beside stock ExecuTorch": dict(MODEL_CASES),
        "Trained networks, beside stock ExecuTorch": {
            f"trained_{name}": partial(trained_case, make) for name, make in cases.items()
        },
        "`.tflite` models, beside plain Vela": {file.parent.name: file for file in files},
    }


def trained_case(make: Callable[[], Any]) -> Case:
    module, calibration, test, _ = make()
    return Case(module, calibration[:CALIBRATION_SAMPLES], test)


def cpu_seconds() -> float:
    """Of this process and its children, those that still run too."""
    running = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return float(sum(os.times()[:4]) + running)


def build(model: torch.nn.Module | Path, board: str, options: armsdk.Options) -> Build:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["ARMSDK_CACHE_DIR"] = str(folder / "cache")
        # Stock never checks the fit: in its mode, MobileNetV2 is too large for Corstone-320.
        roomy = folder / "roomy.toml"
        roomy.write_text(f'extends = "{board}"\nmemory.isram.size = "16MiB"\n')
        mode = stock.MEMORY_MODES[BOARDS[board]]
        place: armsdk.Options = {"board": roomy, "memory_mode": mode, "build_dir": folder / "build"}
        start = cpu_seconds()
        program = read_program(armsdk.lower_model(model, **place | options))
        seconds = cpu_seconds() - start
        loaded = load_board(str(roomy))
        cycles = program_cycles(program, loaded) or 0, program.vela_cycles or 0
        return Build(
            *cycles, plan_memory(program, loaded).ram_bytes, seconds, floor(program, loaded)
        )


def floor(program: Program, board: Board) -> int:
    assert program.memory_mode
    memories = Memories.of(memory_timings(board), program.memory_mode)
    total = 0
    for call in program.delegates:
        found = estimate_stream(call.stream, memories)
        loads = list(found.loads.values()) if found else []
        units = sum(
            max(x.mac_cycles, x.decoder_cycles, x.output_cycles, x.sram_cycles) for x in loads
        )
        total += max(units, sum(x.external_cycles for x in loads))  # The DMA may fetch far ahead.
    return total


def measure_pytorch(
    case: Case, board: str, stored: stock.Record | None = None
) -> tuple[Build, Build, Build]:
    case = case._replace(evaluation=case.evaluation[:CHECKED_SAMPLES])
    data: armsdk.Options = {"calibration": case.calibration, "inputs": case.evaluation}
    data |= {"precision": "int8", "allow": ["loss"]}
    default = build(case.module, board, data)
    smallest = build(case.module, board, data | LEAN | {"optimize": "size"})
    theirs = stored or stock.measure(case, BOARDS[board], "int8")
    if "error" in theirs:
        raise RuntimeError(theirs["error"])
    ram_bytes = theirs["scratch_bytes"] + theirs["planned_bytes"]
    seconds = None if stored else theirs["lowering_cpu_seconds"]  # Times compare only in one run.
    return Build(theirs["cycles"], theirs["vela_cycles"], ram_bytes, seconds), default, smallest


def measure_tflite(file: Path, board: str) -> tuple[Build, Build, Build]:
    mode = MemoryMode(stock.MEMORY_MODES[BOARDS[board]])
    plain = run_vela(file.read_bytes(), VelaSettings.for_board(load_board(board), mode))
    theirs = Build(plain.cycles_estimate, plain.vela_cycles, plain.ram_bytes, None)
    return theirs, build(file, board, {}), build(file, board, {"optimize": "size"})


def measure(shared: Path, stored: dict[str, stock.Record], name: str, board: str) -> Result:
    source = next(group[name] for group in groups(shared).values() if name in group)
    with stock.redirect_output(Path(os.devnull)):
        if isinstance(source, Path):
            builds = measure_tflite(source, board)
        else:
            builds = measure_pytorch(source(), board, stored.get(f"{name}/{BOARDS[board]}/int8"))
    result = Result(name, BOARDS[board], *builds)
    print(result, file=sys.stderr, flush=True)
    return result


def table(results: Sequence[Result]) -> Iterator[list[str]]:
    columns = list(min((result.ratios() for result in results), key=len))
    yield ["Model", "NPU", "Stock kcycles", "Stock RAM, bytes", *columns]
    yield ["---"] * (4 + len(columns))
    for result in results:
        figures = f"{result.stock.cycles / 1000:,.0f}", f"{result.stock.ram_bytes:,}"
        ratios = (f"{result.ratios()[column]:.2f}" for column in columns)
        yield [f"`{result.name}`", result.npu.split("-")[1].upper(), *figures, *ratios]
    convolutional = [result for result in results if result.name in CONVOLUTIONAL]
    means_of = {"Geometric mean": results, "Of the convolutional four": convolutional}
    for npu in BOARDS.values():
        means_of[f"On the {npu.split('-')[1].upper()}"] = [x for x in results if x.npu == npu]
    for label, rows in means_of.items():
        if rows:
            means = (geometric_mean(row.ratios()[column] for row in rows) for column in columns)
            yield [label, "", "", "", *(f"**{mean:.3f}**" for mean in means)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--board", nargs="+", choices=BOARDS, default=list(BOARDS))
    parser.add_argument("--jobs", type=int, default=1, help="models measured at once")
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--stock", type=Path, help="results of benchmarks.stock to reuse")
    args = parser.parse_args()
    stored = json.loads(args.stock.read_text())["results"] if args.stock else {}
    sources = groups(args.shared)
    names = [name for group in sources.values() for name in group]
    if unknown := set(args.models) - set(names):
        parser.error(f"unknown model {min(unknown)}; choose from {', '.join(names)}")

    torch.set_num_threads(1)  # Thread pools do not survive a fork.
    with stock.redirect_output(Path(os.devnull)):
        measure_pytorch(CASES["abs"](), args.board[0])  # Keeps lazy imports out of the timings.
    gc.freeze()  # Otherwise each child copies the whole heap on its first collection.
    jobs = itertools.product([args.shared], [stored], args.models or names, args.board)
    with multiprocessing.get_context("fork").Pool(args.jobs, maxtasksperchild=1) as pool:
        results = pool.starmap(measure, jobs, chunksize=1)
    for title, group in sources.items():
        if rows := [result for result in results if result.name in group]:
            print(f"\n## {title}\n", *(f"| {' | '.join(row)} |" for row in table(rows)), sep="\n")


if __name__ == "__main__":
    main()
