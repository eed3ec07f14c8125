"""Compares the NPU model with the references on seeded random graphs, over every configuration.

    python -m benchmarks.npu_sweep [--seeds N] [--first-seed N] [FAMILY ...]

Exits with status 1 if a stream differs in a way that is not a known disagreement.
"""

import sys
from collections import Counter

import click

from armsdk.lower.compile.vela import VelaError
from armsdk.reference.tosa import UndefinedResultError
from benchmarks import random_tflite
from benchmarks.npu_disagreements import KNOWN, explain
from benchmarks.npu_trials import FAMILIES, random_settings, run_trial

EXACT = "exact"
REFUSED = "refused by Vela"
UNDEFINED = "undefined in TOSA"
UNEXPLAINED = "UNEXPLAINED"


def classify(family: str, seed: int) -> tuple[str, str]:
    """One of the outcomes above or the name of a known disagreement, and what was seen."""
    try:
        mismatches = run_trial(family, seed)
    except VelaError as error:
        return REFUSED, error.reason
    except UndefinedResultError as error:
        return UNDEFINED, str(error)
    outcome, detail = EXACT, ""
    for mismatch in mismatches:
        outcome, detail = explain(mismatch) or UNEXPLAINED, str(mismatch)
        if outcome == UNEXPLAINED:
            break
    return outcome, detail


@click.command(help=__doc__)
@click.argument("families", nargs=-1, type=click.Choice(FAMILIES), metavar="[FAMILY]...")
@click.option("--seeds", type=click.IntRange(1), default=77, help="Graphs in each family.")
@click.option("--first-seed", type=click.IntRange(0), default=0)
def main(families: tuple[str, ...], seeds: int, first_seed: int) -> None:
    tosa: Counter[str] = Counter()
    tflite: Counter[str] = Counter()
    for family in families or FAMILIES:
        outcomes: Counter[str] = Counter()
        for seed in range(first_seed, first_seed + seeds):
            outcome, detail = classify(family, seed)
            outcomes[outcome] += 1
            if outcome == UNEXPLAINED:
                settings = random_settings(family, seed)
                print(f"{outcome}: {family} seed {seed}, {' '.join(settings.flags)}: {detail}")
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
        print(f"{family:26} {counts}", flush=True)
        (tflite if family in random_tflite.FAMILIES else tosa).update(outcomes)

    print(f"\n{'':26} {'TOSA':>6} {'TFLite':>6}")
    streams = [total.total() - total[REFUSED] - total[UNDEFINED] for total in (tosa, tflite)]
    print(f"{'streams compared':26} {streams[0]:6} {streams[1]:6}")
    for outcome in (EXACT, *KNOWN, UNEXPLAINED, REFUSED, UNDEFINED):
        print(f"{outcome:26} {tosa[outcome]:6} {tflite[outcome]:6}")
    sys.exit(1 if tosa[UNEXPLAINED] or tflite[UNEXPLAINED] else 0)


if __name__ == "__main__":
    main()
