"""Deploys sound models without a cache: do the checks raise an alarm, and what do they cost?

The cost is CPU time, with that of child processes. A plain run of the integer reference, which a
deploy needs anyway, is measured apart and moved from the checks to the rest. Imports do not count.
"""

import argparse
import os
import runpy
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from unittest.mock import patch

import psutil

import armsdk
import armsdk.lower.pipeline
from armsdk.lower.check import Chain
from armsdk.lower.graph.trail import Trail
from armsdk.model import attributes, original
from armsdk.program.reader import read_program
from armsdk.reference.program import ModelReference
from armsdk.workflow.judge.accuracy_limits import AccuracyLimits
from armsdk.workflow.sources import pytorch
from armsdk.workflow.sources.pytorch.checking import gather_evidence
from testkit.models import MODEL_CASES

BOARDS = ("corstone-300", "corstone-320")
CHECKING = [
    (Chain, "check_export"),
    (Chain, "check_lowering"),
    (Trail, "record"),
    (Trail, "to_bytes"),
    (attributes.Probe, "__init__"),
    (original.CalledModule, "run"),
    (AccuracyLimits, "examine"),
]


def cpu_seconds(children=True):
    process = psutil.Process()
    running = process.children() if children else []
    return sum(sum(each.cpu_times()[:4]) for each in (process, *running))


@contextmanager
def timing_checks():
    """Yields a list that gathers the seconds of each outermost call."""
    spent, depth = [], []

    def timed(method, children):
        def call(*arguments, **named):
            start = cpu_seconds(children)
            depth.append(method)
            try:
                return method(*arguments, **named)
            finally:
                depth.pop()
                if not depth:
                    spent.append(cpu_seconds(children) - start)

        return call

    with ExitStack() as stack:
        for owner, name in CHECKING:
            method = timed(getattr(owner, name), children=owner is Chain)
            stack.enter_context(patch.object(owner, name, method))
        yield spent


def reference_seconds(lowered, inputs):
    reference = ModelReference(read_program(lowered.pte), [x.tosa for x in lowered.delegates])
    start = cpu_seconds()
    for sample in inputs:
        reference.run(tuple(x.numpy() for x in sample))
    return cpu_seconds() - start


def deploy(name, module, **options):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, ARMSDK_CACHE_DIR=folder),
        timing_checks() as spent,
        patch.object(pytorch, "gather_evidence", wraps=gather_evidence) as gathering,
    ):
        start = cpu_seconds()
        report = armsdk.deploy_model(module, build_dir=Path(folder, "build"), **options)
        total = cpu_seconds() - start
        checks = sum(spent) - reference_seconds(gathering.call_args.args[1], options["inputs"])
    results = {check.result for check in report.checks}
    accuracy = report.accuracy
    top1 = f"{accuracy.float_top1:.1%} / {accuracy.device_top1:.1%}" if accuracy else ""
    cells = [name, report.board, options["precision"], report.samples, report.verdict]
    cells += [" ".join(sorted(results)), f"{min(x.sqnr_db for x in report.outputs):.1f}", top1]
    cells += [f"{checks:.1f} / {total - checks:.1f}", " ".join(report.lost_signal)]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return report.verdict == "pass" and results == {"holds"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODEL_CASES, default=list(MODEL_CASES))
    parser.add_argument("--boards", nargs="+", default=BOARDS)
    parser.add_argument("--precisions", nargs="+", default=["int8", "a16w8"])
    parser.add_argument("--trained", type=Path, help="the folder of the trained networks")
    parser.add_argument("--networks", nargs="+", help="some of those")
    args = parser.parse_args()
    print("| Model | Board | Precision | Samples | Verdict | Links | dB | Top-1, float / device | "
          "Seconds, checks / rest | Lost signal |\n" + "| --- " * 10 + "|")  # fmt: skip
    sound = []
    for name, board, precision in product(args.models, args.boards, args.precisions):
        case = MODEL_CASES[name]()
        data = {"calibration": case.calibration, "inputs": case.evaluation, "allow": ["loss"]}
        sound.append(deploy(name, case.module, board=board, precision=precision, **data))
    cases = runpy.run_path(args.trained / "models.py")["LOCAL_CASES"] if args.trained else {}
    for name, board in product(args.networks or cases, args.boards):
        case = cases[name]()
        data = {"calibration": case.calibration, "inputs": case.test, "labels": case.labels}
        sound.append(deploy(f"trained {name}", case.module, board=board, precision="int8", **data))
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
