"""Deploy random models, each judged by the chain of checks, and count the outcomes.

    python -m benchmarks.random_models [--first SEED] [--count N] [--log FILE] [--no-simulator]
    python -m benchmarks.random_models --defaults --count 500 --log FILE
    python -m benchmarks.random_models --show SEED > model.py

Seeds that the log holds already are not run again, so a sweep can be resumed, or shared between
processes that take different seeds. The status is 1 if a model fails a check or crashes.
"""

import argparse
import gc
import json
import os
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from testkit.random_models import random_model
from testkit.random_models.trial import Outcome, try_model


def read_log(path: Path) -> dict[int, Outcome]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {outcome.seed: outcome for outcome in (Outcome(**json.loads(line)) for line in lines)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--log", type=Path, default=Path("build/random_models.jsonl"))
    parser.add_argument("--no-simulator", action="store_true", help="stop at the checked .pte")
    parser.add_argument("--defaults", action="store_true", help="tune, and leave precision open")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one model, and run none")
    args = parser.parse_args()
    if args.show is not None:
        model = random_model(args.show)
        print(f"# {model.options}\n{model.source}", end="")
        return 0

    seeds = range(args.first, args.first + args.count)
    args.log.parent.mkdir(parents=True, exist_ok=True)
    for seed in sorted(set(seeds) - read_log(args.log).keys()):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["ARMSDK_CACHE_DIR"] = folder
            outcome = try_model(
                seed, Path(folder), simulate=not args.no_simulator, defaults=args.defaults
            )
        with args.log.open("a") as log:
            print(json.dumps(asdict(outcome)), file=log)
        if seed == seeds[0]:
            gc.freeze()  # All is imported now, and no collection need walk it.

    outcomes = [outcome for seed, outcome in read_log(args.log).items() if seed in seeds]
    for outcome in outcomes:
        if outcome.result != "pass":
            print(f"{outcome.seed}: {outcome.result}: {outcome.detail}")
        elif outcome.widened != "no":
            print(f"{outcome.seed}: widened {outcome.widened}: {outcome.detail}")
    results = Counter(outcome.result for outcome in outcomes)
    simulated = sum(outcome.simulated for outcome in outcomes)
    print(f"{len(outcomes)} models, {simulated} of them on the simulator: {dict(results)}")
    print(f"Widened: {dict(Counter(outcome.widened for outcome in outcomes))}")
    return bool(results["fail"] or results["crash"])


if __name__ == "__main__":
    raise SystemExit(main())
