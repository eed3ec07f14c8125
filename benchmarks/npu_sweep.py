"""Compares the NPU model with the references on seeded random graphs, over every configuration.

    python -m benchmarks.npu_sweep [--seeds N] [--first-seed N] [FAMILY ...]

Exits with status 1 if a stream differs in a way that is not a known disagreement.
"""

import sys
from collections import Counter

import click

from armsdk.lower.compile.vela import VelaError
from benchmarks.npu_disagreements import KNOWN, explain
from benchmarks.npu_trials import FAMILIES, random_settings, run_trial

EXACT = "exact"
REFUSED = "refused by Vela"
UNEXPLAINED = "UNEXPLAINED"


def classify(family: str, seed: int) -> tuple[str, str]:
    """EXACT, REFUSED, UNEXPLAINED or the name of a known disagreement, and what was seen."""
    try:
        mismatches = run_trial(family, seed)
    except VelaError as error:
        return REFUSED, error.reason
    outcome, detail = EXACT, ""
    for mismatch in mismatches:
        outcome, detail = explain(mismatch) or UNEXPLAINED, str(mismatch)
        if outcome == UNEXPLAINED:
            break
    return outcome, detail


@click.command(help=__doc__)
@click.argument("families", nargs=-1, type=click.Choice(FAMILIES), metavar="[FAMILY]...")
@click.option("--seeds", type=click.IntRange(1), default=55, help="Graphs in each family.")
@click.option("--first-seed", type=click.IntRange(0), default=0)
def main(families: tuple[str, ...], seeds: int, first_seed: int) -> None:
    totals: Counter[str] = Counter()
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
        totals += outcomes

    print(f"\n{totals.total() - totals[REFUSED]} streams from {totals.total()} graphs")
    for outcome in (EXACT, *KNOWN, UNEXPLAINED):
        print(f"{totals[outcome]:6} {outcome}")
    sys.exit(1 if totals[UNEXPLAINED] else 0)


if __name__ == "__main__":
    main()
