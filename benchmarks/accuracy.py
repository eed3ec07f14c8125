"""Print the table of benchmarks/accuracy.md, with cycles: armsdk, stock and the ceiling.

    python -m benchmarks.accuracy [CASE ...] [--board BOARD] [--results FILE]

Both flows are built into firmware and run on the simulator, and the SQNR is that of the
firmware's outputs. Cycles are the timing model's, with both flows in the same memory mode.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import armsdk
from testkit import stock
from testkit.models import CASES, MODEL_CASES, OPERATOR_CASES, Case

BOARDS = {"corstone-300": "ethos-u55-128", "corstone-320": "ethos-u85-256"}
# Stock has no such option, so there it runs the plain decomposition, written into the model.
DECOMPOSED = "sigmoid_8_decomposed"
DEFAULT_CASES = [
    *(name for name in OPERATOR_CASES if "norm" in name),
    *("sigmoid_8", DECOMPOSED, "sigmoid_30", "abs", "abs_most_negative"),
    *MODEL_CASES,
]

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    case: str
    board: str
    precision: str

    @property
    def memory_mode(self) -> str:
        """Stock's, except that MobileNetV2 is too large for Corstone-320's SRAM."""
        if self.case == "mobilenet_v2":
            return "Shared_Sram"
        return stock.MEMORY_MODES[BOARDS[self.board]]


def firmware_sqnr_db(case: Case, report: armsdk.Report) -> float:
    with torch.no_grad():
        expected = [case.module(*sample) for sample in case.evaluation]
    return stock.sqnr_db(expected, [torch.tensor(output) for (output,) in report.device_outputs])


def measure_ours(job: Job, folder: Path) -> Result:
    case = CASES["sigmoid_8" if job.case == DECOMPOSED else job.case]()
    report = armsdk.deploy_model(
        case.module,
        calibration=case.calibration,
        inputs=case.evaluation,
        board=job.board,
        precision=job.precision,
        memory_mode=job.memory_mode,
        sigmoid="decompose" if job.case == DECOMPOSED else "auto",
        io="quantized",  # The same values, in far fewer bytes on the serial line.
        allow=["loss"],
        build_dir=folder / job.board,
    )
    if report.verdict != "pass":
        return {"error": " ".join(report.reasons)}
    return {"sqnr_db": firmware_sqnr_db(case, report), "cycles": report.npu_cycles_estimate}


def measure_stock(job: Job, folder: Path) -> Result:
    pte = folder / "stock.pte"
    with stock.redirect_output(Path(os.devnull)):
        record = stock.measure(job.case, BOARDS[job.board], job.precision, pte, job.memory_mode)
    if "error" in record:
        return {"error": record["error"]}
    case = CASES[job.case]()
    report = armsdk.deploy_model(
        pte, inputs=case.evaluation, board=job.board, build_dir=folder / job.board
    )
    return {"sqnr_db": firmware_sqnr_db(case, report), "cycles": record["cycles"]}


FLOWS = {"ours": measure_ours, "stock": measure_stock}


class Results:
    """Measures on demand, and keeps what it has in a file so that a run can be resumed."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._path = path
        self._folder = folder
        self._known: dict[str, Result] = json.loads(path.read_text()) if path.exists() else {}

    def get(self, flow: str, job: Job) -> Result:
        key = f"{flow}/{job.case}/{job.board}/{job.precision}"
        if key not in self._known:
            try:
                self._known[key] = FLOWS[flow](job, self._folder)
            except armsdk.ArmsdkError as error:
                self._known[key] = {"error": str(error)}
            self._path.write_text(json.dumps(self._known, indent=1) + "\n")
        return self._known[key]


def table(results: Results, names: Sequence[str], boards: Sequence[str]) -> Iterator[str]:
    heads = ["Case", "Precision", "Ceiling dB"]
    for board in boards:
        npu = BOARDS[board].split("-")[1].upper()
        heads += [f"{npu} dB: ours, stock", f"{npu} kcycles: ours, stock"]
    yield _row(heads)
    yield _row(["---"] * len(heads))
    for name in names:
        for precision in stock.PRECISIONS:
            with torch.no_grad():
                cells = [
                    f"`{name}`",
                    precision,
                    f"{stock.ceiling_db(CASES[name](), precision):.1f}",
                ]
            for board in boards:
                pair = [results.get(flow, Job(name, board, precision)) for flow in FLOWS]
                cells += [_cell(pair, "sqnr_db", 1), _cell(pair, "cycles", 1000)]
            yield _row(cells)


def _cell(pair: Sequence[Result], field: str, unit: int) -> str:
    return ", ".join(f"{one[field] / unit:.1f}" if field in one else "fails" for one in pair)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES, metavar="CASE")
    parser.add_argument("--board", nargs="+", choices=BOARDS, default=list(BOARDS))
    parser.add_argument("--results", type=Path, help="keeps results and errors, and resumes a run")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {min(unknown)}; choose from {', '.join(CASES)}")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = Results(args.results or folder / "results.json", folder)
        for line in table(results, args.cases, args.board):
            print(line, flush=True)


if __name__ == "__main__":
    main()
