"""Export the Ethos-U operator cases of the installed ExecuTorch wheel as .pt2 files.

The wheel carries the tests that Arm runs on its FVPs. This runs them with their pipelines
replaced by a recorder, so it needs a process of its own. Tests that expect a failure or
customise their pipeline are left out, since a file cannot say that.
"""

import argparse
import os
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest
import torch
from executorch.backends.arm.test.tester import test_pipeline

from testkit.operator_suite.cases import Case, write_cases

BOARDS = {"EthosU55PipelineINT": "corstone-300", "EthosU85PipelineINT": "corstone-320"}
SUITE = Path(test_pipeline.__file__).parents[1] / "ops"


class Recorder:
    """A pytest plugin that picks cases and saves what each would have lowered."""

    def __init__(self, folder, per_test, seed):
        self.folder, self.per_test, self.seed = folder, per_test, seed
        self.cases = []
        self.running = ""

    def pipeline_for(self, board):
        recorder = self

        class Pipeline:
            def __class_getitem__(cls, _):
                return cls

            def __init__(self, module, test_data, *_, **options):
                self.case = (module, test_data, board, options)

            def run(self):
                recorder.save(*self.case)

        return Pipeline

    def save(self, module, inputs, board, options):
        if not options.get("run_on_fvp", True):
            return
        file = re.sub(r"\W+", "_", self.running).strip("_")[:150] + ".pt2"
        torch.export.save(torch.export.export(module.eval(), tuple(inputs)), self.folder / file)
        self.cases.append(
            Case(
                name=self.running,
                file=file,
                board=board,
                precision="a16w8" if options.get("a16w8_quantization") else "int8",
                **{key: options[key] for key in ("atol", "rtol", "qtol") if key in options},
            )
        )

    def pytest_collectstart(self):
        torch.manual_seed(self.seed)  # Some files draw their data when they are imported.

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items):
        by_test = defaultdict(list)
        for item in items:
            reasons = [str(mark.kwargs.get("reason")) for mark in item.iter_markers("xfail")]
            if all("FVP" in reason for reason in reasons):
                by_test[item.path, item.originalname].append(item)
        pick = random.Random(self.seed)
        items[:] = [
            item
            for cases in by_test.values()
            for item in pick.sample(cases, min(self.per_test, len(cases)))
        ]

    def pytest_runtest_setup(self, item):
        self.running = f"{item.path.stem}::{item.name}"
        torch.manual_seed(self.seed)


def leave_out(*_):
    pytest.skip("not an Ethos-U case that a file can describe")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the .pt2 files and cases.jsonl")
    parser.add_argument("operators", nargs="*", help="such as abs; all by default")
    parser.add_argument("--per-test", type=int, default=1, help="cases drawn from each test")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    recorder = Recorder(args.folder, args.per_test, args.seed)
    for name, board in BOARDS.items():
        setattr(test_pipeline, name, recorder.pipeline_for(board))
    test_pipeline.BasePipeline.run = leave_out

    paths = [SUITE / f"test_{name}.py" for name in args.operators] or [SUITE]
    # The wheel may lie inside this project, whose pytest settings are not meant for it.
    settings = ["-c", os.devnull, "-p", "no:cacheprovider", "-W", "ignore", "-qq", "--tb=no", "-rN"]
    pytest.main([*map(str, paths), "-k", "u55 or u85", *settings], plugins=[recorder])
    if not recorder.cases:
        raise SystemExit("Arm's tests gave no cases.")
    write_cases(args.folder, recorder.cases)
    print(f"{len(recorder.cases)} cases in {args.folder}")


if __name__ == "__main__":
    main()
