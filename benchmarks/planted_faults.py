"""Plant every fault in every stage of every model. Fails unless each is blamed on its stage."""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from testkit.planted_faults.faults import FAULTS
from testkit.planted_faults.models import MODELS, subject
from testkit.planted_faults.trials import STAGES, can_plant, run_trial, steps_moved, summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
    args = parser.parse_args()
    counts = Counter()
    for name in args.models:
        model = subject(name)
        with tempfile.TemporaryDirectory() as folder:
            _, sound = summary(model, Path(folder))
            counts["false alarms"] += sound.blame is not None
            for stage, fault in product(args.stages, args.faults):
                if not can_plant(stage, fault, model):
                    continue
                moved = steps_moved(fault, model, sound.outputs[0].scale)
                found = run_trial(stage, fault, model, Path(folder))
                print(f"{name:11}{stage:10}{fault:19}{moved:9.1f} steps  {found}", flush=True)
                counts["planted"] += 1
                counts["moved an output"] += moved > 1
                counts["blamed rightly"] += found.blame == stage
                counts["layer named"] += found.layer == "target"
                counts["missed"] += moved > 1 and found.blame != stage
    print(", ".join(f"{what}: {count}" for what, count in counts.items()))
    sys.exit(bool(counts["missed"] or counts["false alarms"]))


if __name__ == "__main__":
    main()
