"""Count the useless results that are caught, and the sound models that fail or are widened.

    python -m benchmarks.useless [planted] [sound] [--seeds N]

The status is 1 if there is a false pass or a false alarm.
`python -m benchmarks.random_models --defaults` counts the same for random models.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from testkit.models import CASES
from testkit.useless.models import KINDS, planted
from testkit.useless.trials import deploy, try_planted

SETTINGS = {"Default": {}, "`--precision int8 --no-tune`": {"precision": "int8", "tune": False}}


def count_planted(folder: Path, seeds: int) -> int:
    print(f"| Kind | {' | '.join(SETTINGS)} |\n{'| --- ' * (1 + len(SETTINGS))}|")
    wrong = 0
    for kind in KINDS:
        cells = []
        for options in SETTINGS.values():
            results = Counter(
                try_planted(planted(kind, n), folder, **options) for n in range(seeds)
            )
            wrong += results["false pass"] + results["false alarm"]
            cells.append(", ".join(f"{count} {result}" for result, count in results.items()))
        print(f"| `{kind}` | {' | '.join(cells)} |", flush=True)
    return wrong


def count_sound(folder: Path) -> int:
    failed = widened = 0
    for name, build in CASES.items():
        report = deploy(build(), folder)
        failed += report.verdict != "pass"
        widened += bool(report.widened)
        notes = (note for note in report.notes if note.startswith("Widened"))
        if remarks := [*report.reasons, *notes]:
            print(f"{name}: {' '.join(remarks)}", flush=True)
    print(f"Of {len(CASES)} sound models, {failed} fail and {widened} are widened.")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["planted", "sound"], help="planted, sound")
    parser.add_argument("--seeds", type=int, default=5, help="models of each planted kind")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        wrong = count_planted(Path(folder), args.seeds) if "planted" in args.parts else 0
        wrong += count_sound(Path(folder)) if "sound" in args.parts else 0
    return bool(wrong)


if __name__ == "__main__":
    raise SystemExit(main())
