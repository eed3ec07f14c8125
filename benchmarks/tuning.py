"""Deploy trained networks with default settings, and print their accuracy beside stock's.

    python -m benchmarks.tuning [CASE ...] [--board BOARD] [--flows FLOW ...] [--samples N]

Ours run on the simulator, and stock's quantized graph in PyTorch, on test data that neither
calibration nor tuning saw. Cycles are the timing model's.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.arm.quantizer import EthosUQuantizer

import armsdk
from armsdk.boards import load_board
from armsdk.program.plan import Array
from armsdk.reference.signal import Signal
from benchmarks.trained import TRAINED
from testkit import stock
from testkit.models import Case

Result = dict[str, Any]


def distances(case: Case, outputs: Sequence[Array]) -> Result:
    exact = [case.module(*sample).numpy() for sample in case.evaluation]
    result: Result = {"samples": len(exact), "sqnr_db": Signal("", outputs, exact).sqnr_db}
    if exact[0].ndim == 2:
        result["agreement"] = float(np.mean(np.argmax(exact, -1) == np.argmax(outputs, -1)))
    return result


def measure_stock(case: Case, board: str, folder: Path) -> Result:
    """Its quantized graph at int8, run by PyTorch."""
    spec = EthosUCompileSpec(str(load_board(board).npu.name))
    quantizer = EthosUQuantizer(spec).set_global(stock.PRECISIONS["int8"]())
    with stock.redirect_output(Path(os.devnull)):
        quantized = stock.quantize(case, quantizer, {})
    return distances(case, [quantized(*sample).numpy() for sample in case.evaluation])


def measure_ours(case: Case, board: str, folder: Path, **options: Any) -> Result:
    os.environ["ARMSDK_CACHE_DIR"] = str(folder / "cache")
    start = time.monotonic()
    stages = []
    report = armsdk.deploy_model(
        case.module,
        board=board,
        calibration=case.calibration,
        inputs=case.evaluation,
        build_dir=folder / "build",
        progress=lambda stage: stages.append(f"{time.monotonic() - start:.1f} s: {stage}"),
        **options,
    )
    return distances(case, [output for (output,) in report.device_outputs]) | {
        "verdict": report.verdict,
        "widened": report.widened,
        "cycles": report.npu_cycles_estimate,
        "notes": (*report.reasons, *report.notes),
        "stages": stages,
    }


FLOWS = {
    "stock": measure_stock,
    "default": measure_ours,
    "untuned": partial(measure_ours, tune=False, precision="int8"),
    "a16w8": partial(measure_ours, precision="a16w8"),
    "auto": partial(measure_ours, precision="auto"),
}
COLUMNS = {
    "Samples": lambda x: x["samples"],
    "dB": lambda x: f"{x['sqnr_db']:.1f}",
    "Same top-1 as float": lambda x: f"{x['agreement']:.1%}" if "agreement" in x else "",
    "Widened": lambda x: "yes" if x.get("widened") else "no",
    "kcycles": lambda x: f"{x['cycles'] / 1000:,.0f}" if "cycles" in x else "",
    "Verdict": lambda x: x.get("verdict", ""),
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(TRAINED), metavar="CASE")
    parser.add_argument("--board", default="corstone-320")
    parser.add_argument("--flows", nargs="*", choices=FLOWS, default=["stock", "default"])
    parser.add_argument("--samples", type=int, help="at most so many test samples")
    parser.add_argument("--results", type=Path, help="keeps results and notes, and resumes a run")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(TRAINED):
        parser.error(f"unknown case {min(unknown)}; choose from {', '.join(TRAINED)}")
    results = json.loads(args.results.read_text()) if args.results and args.results.exists() else {}

    print(f"| Network | Flow | {' | '.join(COLUMNS)} |\n{'| --- ' * (len(COLUMNS) + 2)}|")
    for name in args.cases:
        for flow in args.flows:
            if (key := f"{name}/{args.board}/{flow}") not in results:
                case = TRAINED[name]()
                case = case._replace(evaluation=case.evaluation[: args.samples])
                with tempfile.TemporaryDirectory() as folder:
                    results[key] = FLOWS[flow](case, args.board, Path(folder))
            if args.results:
                args.results.write_text(json.dumps(results, indent=1) + "\n")
            cells = (str(text_of(results[key])) for text_of in COLUMNS.values())
            print(f"| `{name}` | {flow} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
