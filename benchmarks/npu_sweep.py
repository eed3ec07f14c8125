"""Compares the NPU model with the references on seeded random graphs, over every configuration.

    python -m benchmarks.npu_sweep [--seeds N] [--first-seed N] [FAMILY ...]

Exits with status 1 if a stream differs in a way that is not a known disagreement.
"""

import sys
from collections import Counter

import click

from testkit import random_tflite
from testkit.npu_disagreements import EXACT, KNOWN, REFUSED, UNDEFINED, UNEXPLAINED, classify
from testkit.npu_trials import FAMILIES, random_settings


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
