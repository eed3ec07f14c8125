"""Print the tables of docs/performance.md: armsdk beside stock ExecuTorch, measured in one run.

    python -m benchmarks.performance [MODEL ...] [--board BOARD] [--jobs N]

Cycles are Vela's estimates. Lowering time is CPU time from the float module to the .pte, that of
child processes included, with an empty cache and without imports.
"""

import argparse
import gc
import itertools
import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import psutil
import torch

import armsdk
from armsdk.workflow.inspection import ProgramFacts, inspect_file
from benchmarks import stock
from benchmarks.models import CASES, MODEL_CASES

BOARDS = {"corstone-300": "ethos-u55-128", "corstone-320": "ethos-u85-256"}
LEAN: armsdk.Options = {"io": "quantized", "layout": "nhwc"}


@dataclass(frozen=True)
class Result:
    name: str
    npu: str
    stock: dict[str, Any]
    like_stock: ProgramFacts  # Its memory mode and float NCHW interface.
    lean: ProgramFacts  # Its memory mode, with the quantized NHWC interface.
    fastest: ProgramFacts
    smallest: ProgramFacts
    sqnr_db: float
    lowering_seconds: float

    def ratios(self) -> dict[str, float]:
        cycles = self.stock["cycles"]
        ram = self.stock["scratch_bytes"] + self.stock["planned_bytes"]
        return {
            "Cycles, like stock": (self.like_stock.npu_cycles_estimate or 0) / cycles,
            "Cycles, lean": (self.lean.npu_cycles_estimate or 0) / cycles,
            "Cycles, fastest": (self.fastest.npu_cycles_estimate or 0) / cycles,
            "RAM, smallest": self.smallest.ram_bytes / ram,
            "Lowering time": self.lowering_seconds / self.stock["lowering_cpu_seconds"],
        }


def cpu_seconds() -> float:
    """Of this process and its children, those that still run too."""
    running = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return float(sum(os.times()[:4]) + running)


def measure(name: str, board: str) -> Result:
    case, npu = CASES[name](), BOARDS[board]
    with tempfile.TemporaryDirectory() as scratch, stock.redirect_output(Path(os.devnull)):
        folder = Path(scratch)
        os.environ["ARMSDK_CACHE_DIR"] = str(folder / "cache")
        common: armsdk.Options = {
            "board": board,
            "calibration": case.calibration,
            "inputs": case.evaluation,
            "build_dir": folder / "build",
        }

        def lower(options: armsdk.Options) -> ProgramFacts:
            (folder / "m.pte").write_bytes(armsdk.lower_model(case.module, **common | options))
            return inspect_file(folder / "m.pte")

        start = cpu_seconds()
        fastest = lower(LEAN)
        seconds = cpu_seconds() - start
        report = armsdk.deploy_model(case.module, **common | LEAN)
        # Stock never checks the fit: in its mode, MobileNetV2 is too large for Corstone-320.
        roomy = folder / "roomy.toml"
        roomy.write_text(f'extends = "{board}"\nmemory.isram.size = "16MiB"\n')
        same_memory: armsdk.Options = {"board": roomy, "memory_mode": stock.MEMORY_MODES[npu]}
        like_stock, lean = lower(same_memory), lower(same_memory | LEAN)
        smallest = lower(LEAN | {"optimize": "size"})
        theirs = stock.measure(name, npu, "int8")
    sqnr_db = report.outputs[0].sqnr_db
    if report.verdict != "pass" or sqnr_db is None or "error" in theirs:
        raise RuntimeError(f"{name} on {board}: {theirs.get('error', report.reasons)}")
    return Result(name, npu, theirs, like_stock, lean, fastest, smallest, sqnr_db, seconds)


def table(results: Sequence[Result]) -> Iterator[list[str]]:
    columns = list(results[0].ratios())
    heads = ["Model", "NPU", "Stock kcycles", *columns, "Fastest mode", "dB: ours, stock"]
    yield heads
    yield ["---"] * len(heads)
    for result in results:
        yield [
            f"`{result.name}`",
            result.npu.split("-")[1].upper(),
            f"{result.stock['cycles'] / 1000:,.0f}",
            *(f"{ratio:.2f}" for ratio in result.ratios().values()),
            str(result.fastest.memory_mode),
            f"{result.sqnr_db:.1f}, {result.stock['sqnr_db']:.1f}",
        ]
    means = (geometric_mean(result.ratios()[column] for result in results) for column in columns)
    yield ["Geometric mean", "", "", *(f"**{mean:.2f}**" for mean in means), "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODEL_CASES), metavar="MODEL")
    parser.add_argument("--board", nargs="+", choices=BOARDS, default=list(BOARDS))
    parser.add_argument("--jobs", type=int, default=1, help="models measured at once")
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODEL_CASES):
        parser.error(f"unknown model {min(unknown)}; choose from {', '.join(MODEL_CASES)}")

    torch.set_num_threads(1)  # Thread pools do not survive a fork.
    measure("abs", args.board[0])  # Keeps lazy imports out of the timings.
    gc.freeze()  # Otherwise each child copies the whole heap on its first collection.
    with multiprocessing.get_context("fork").Pool(args.jobs, maxtasksperchild=1) as pool:
        results = pool.starmap(measure, itertools.product(args.models, args.board), chunksize=1)
    for row in table(results):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
