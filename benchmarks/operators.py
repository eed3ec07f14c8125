"""Deploy the Ethos-U operator cases of the ExecuTorch wheel on the simulator, in parallel."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from testkit.operator_suite.cases import CASES_VARIABLE, EXPORT, read_cases, read_result
from testkit.operator_suite.table import summary, update_page

LEAST_PASSING = 0.98
ROOT = Path(__file__).resolve().parents[1]
TEST = "tests/operators/test_operator_suite.py::test_exported_case"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--per-test", type=int, default=1, help="cases drawn from each test")
    parser.add_argument("--folder", type=Path, help="default: build/operators-SEED-PER_TEST")
    parser.add_argument("--workers", default="auto")
    parser.add_argument("--resume", action="store_true", help="skip the cases that have passed")
    parser.add_argument(
        "--update-docs", action="store_true", help="rewrite benchmarks/operators.md"
    )
    args = parser.parse_args()

    folder = (args.folder or ROOT / "build" / f"operators-{args.seed}-{args.per_test}").resolve()
    if not (args.resume and folder.is_dir()):
        choice = [f"--seed={args.seed}", f"--per-test={args.per_test}"]
        subprocess.run([*EXPORT, folder, *choice], cwd=ROOT, check=True)
    cases = read_cases(folder)
    for case in cases:
        if not args.resume or read_result(folder, case).problem:
            case.result_file(folder).unlink(missing_ok=True)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            TEST,
            "-q",
            "-m",
            "slow",
            "-n",
            args.workers,
            "--tb=short",
        ],
        cwd=ROOT,
        env=os.environ | {CASES_VARIABLE: str(folder)},
        check=False,
    )

    results = [read_result(folder, case) for case in cases]
    print(summary(results))
    if args.update_docs:
        update_page(ROOT / "benchmarks" / "operators.md", results)
    passing = sum(not result.problem for result in results) / len(results)
    crashed = any(not case.result_file(folder).exists() for case in cases)
    sys.exit(passing < LEAST_PASSING or crashed or any(r.passed_wrongly for r in results))


if __name__ == "__main__":
    main()
