"""Print the accuracy of trained networks: stock ExecuTorch, armsdk, and armsdk with --tune.

    python -m benchmarks.tuning [CASE[:PRECISION] ...] [--flows FLOW ...] [--samples N]

Each model is lowered for Ethos-U85-256 and run on the TOSA reference model, on test data that
neither calibration nor tuning saw. Cycles are Vela's estimates.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.arm.quantizer import EthosUQuantizer
from torch import Tensor

from armsdk.program.reader import read_program
from armsdk.reference.program import ModelReference
from armsdk.workflow.auto_precision import lower_to_target
from armsdk.workflow.build import open_workspace
from armsdk.workflow.job import Job
from armsdk.workflow.request import make_request
from benchmarks import stock
from benchmarks.models import Case
from benchmarks.trained import SMALL, TRAINED

BOARD, NPU = "corstone-320", "ethos-u85-256"
DEFAULT_ROWS = [
    *(f"{name}:{precision}" for precision in stock.PRECISIONS for name in SMALL),
    *("mobilenet_v2:int8", "efficientnet_lite0:int8", "resnet18:int8"),
    *(f"{name}:auto" for name in ("mobilenet_v3_small", "minilm", "whisper_tiny_encoder")),
]

Result = dict[str, Any]


def distances(case: Case, outputs: Sequence[Tensor]) -> Result:
    exact = [case.module(*sample) for sample in case.evaluation]
    result: Result = {"samples": len(exact), "sqnr_db": stock.sqnr_db(exact, outputs)}
    if exact[0].dim() == 2:
        same = [int(a.argmax() == b.argmax()) for a, b in zip(exact, outputs, strict=True)]
        result["agreement"] = sum(same) / len(same)
    return result


def measure_stock(case: Case, precision: str, folder: Path) -> Result:
    """The same weights in flash as ours, so that large models fit."""
    spec = EthosUCompileSpec(NPU, memory_mode="Shared_Sram")
    config = stock.PRECISIONS["int8" if precision == "auto" else precision]()
    record: Result = {}
    with stock.redirect_output(Path(os.devnull)):
        quantized = stock.quantize(case, EthosUQuantizer(spec).set_global(config), record)
        stock.lower_and_measure(case, quantized, spec, folder, record)
    return {"samples": len(case.evaluation), "sqnr_db": record["sqnr_db"]}


def measure_ours(case: Case, precision: str, folder: Path, tune: bool) -> Result:
    """Without --tune, `auto` stands for int8."""
    stages = []
    options: Any = {
        "board": BOARD,
        "calibration": case.calibration,
        "inputs": case.evaluation[:1],
        "precision": precision if tune or precision != "auto" else "int8",
        "tune": tune,
        "build_dir": folder,
        "progress": lambda stage: stages.append((stage, time.process_time())),
    }
    request = make_request(case.module, options)
    with open_workspace(request) as workspace:
        job = Job.load(request, workspace)
        lowered = (
            lower_to_target(job, None) if request.auto_precision else job.lower(request.lowering)
        )
    reference = ModelReference(read_program(lowered.pte), [x.tosa for x in lowered.delegates])
    outputs = [reference.run(tuple(x.numpy() for x in sample)) for sample in case.evaluation]
    chosen = next(setting for setting in lowered.trade_offs if setting.chosen)
    spans = pairwise(stages)
    return distances(case, [torch.tensor(output) for (output,) in outputs]) | {
        "cycles": chosen.cycles_estimate,
        "ram_bytes": chosen.ram_bytes,
        "tuning_cpu_seconds": sum(b[1] - a[1] for a, b in spans if a[0].startswith("Tuning")),
        "notes": lowered.notes,
    }


FLOWS = {
    "stock": measure_stock,
    "untuned": partial(measure_ours, tune=False),
    "tuned": partial(measure_ours, tune=True),
}
COLUMNS = {
    "Samples": ("tuned", lambda x: x["samples"]),
    "dB: stock, untuned, tuned": ("stock untuned tuned", lambda x: f"{x['sqnr_db']:.1f}"),
    "Top-1 as float: untuned, tuned": ("untuned tuned", lambda x: f"{x['agreement']:.1%}"),
    "kcycles: untuned, tuned": ("untuned tuned", lambda x: f"{x['cycles'] / 1000:,.1f}"),
    "Tuning, CPU seconds": ("tuned", lambda x: f"{x['tuning_cpu_seconds']:.0f}"),
}


def cell(results: dict[str, Result], row: str, column: str) -> str:
    flows, text_of = COLUMNS[column]

    def text(flow: str) -> str:
        try:
            return str(text_of(results[f"{row}/{flow}"]))
        except KeyError:
            return "-"

    return ", ".join(map(text, flows.split()))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", default=DEFAULT_ROWS, metavar="CASE[:PRECISION]")
    parser.add_argument("--flows", nargs="*", choices=FLOWS, default=list(FLOWS))
    parser.add_argument("--samples", type=int, help="at most so many test samples")
    parser.add_argument("--results", type=Path, help="keeps results and notes, and resumes a run")
    args = parser.parse_args()
    rows = [(*row.split(":"), "int8")[:2] for row in args.rows]
    if unknown := {name for name, _ in rows} - set(TRAINED):
        parser.error(f"unknown case {min(unknown)}; choose from {', '.join(TRAINED)}")
    results = json.loads(args.results.read_text()) if args.results and args.results.exists() else {}

    print(f"| Network | Precision | {' | '.join(COLUMNS)} |\n{'| --- ' * (len(COLUMNS) + 2)}|")
    for name, precision in rows:
        row = f"{name}/{precision}"
        for flow in (flow for flow in args.flows if f"{row}/{flow}" not in results):
            case = TRAINED[name]()
            case = case._replace(evaluation=case.evaluation[: args.samples])
            with tempfile.TemporaryDirectory() as folder:
                results[f"{row}/{flow}"] = FLOWS[flow](case, precision, Path(folder))
            if args.results:
                args.results.write_text(json.dumps(results, indent=1) + "\n")
        cells = (cell(results, row, column) for column in COLUMNS)
        print(f"| `{name}` | {precision} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
