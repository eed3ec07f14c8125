"""Fit the timing model to published measurements, and print its errors beside Vela's.

    pip install --no-deps --target build/vela-5.0.0 ethos-u-vela==5.0.0
    python -m benchmarks.timing --vela build/vela-5.0.0

The measurements lie beside the project, in `shared/measured`. Their streams are compiled again
with the Vela that made them, and kept in `build/measured`. Each network's errors are those of a
fit that has seen none of its runs.
"""

import argparse
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from armsdk.npu.operations import Operation
from armsdk.npu.sequencer import read_operations
from armsdk.npu.timing import Fitted, Memories, estimate
from armsdk.program.payload import read_payload
from armsdk.spec.npu import Npu
from benchmarks.measured.runs import LAYERS, Run, measured_runs

_FULL_WEIGHT_RUNS = 8  # A longer series of one network counts no more than this.
_OUTLIER = 0.05
_STEP, _ROUNDS = 0.1, 3
_RECURRENT = "rnnoise_INT8"


@cache
def _operations(payload: bytes) -> tuple[Npu, Sequence[Operation]]:
    parsed = read_payload(payload)
    return parsed.npu, read_operations(parsed.npu, parsed.commands)


def errors(runs: Sequence[Run], fitted: Fitted) -> np.ndarray:
    """The logarithm of each estimate over its measurement."""
    cycles = [
        estimate(
            *_operations(run.stream.payload), Memories.of(run.timings, run.mode), fitted
        ).cycles
        for run in runs
    ]
    return np.log(np.divide(cycles, [run.cycles for run in runs]))


def fit(runs: Sequence[Run]) -> dict[str | None, Fitted]:
    """By the network that is left out. The model is nearly linear near its best constants."""
    sizes = Counter((run.network, run.row["series"]) for run in runs)
    shares = [min(1, _FULL_WEIGHT_RUNS / sizes[run.network, run.row["series"]]) for run in runs]
    networks = np.array([run.network for run in runs])

    def best(around: Fitted, left_out: Sequence[str | None]) -> dict[str | None, Fitted]:
        start, base = np.array(around), errors(runs, around)
        nudged = start * (1 + _STEP * np.eye(len(start)))
        slopes = np.transpose([errors(runs, Fitted(*row.tolist())) - base for row in nudged])
        found = {}
        for name in left_out:
            weights = np.sqrt(shares) * (networks != name)
            moves = least_squares(
                lambda x, weights=weights: weights * (base + slopes @ x / _STEP),
                np.zeros(len(start)),
                bounds=(-0.9, 3),
                loss="soft_l1",
                f_scale=_OUTLIER,
            ).x
            found[name] = Fitted(*(float(f"{x:.2g}") for x in start * (1 + moves)))
        return found

    around = Fitted()
    for _ in range(_ROUNDS - 1):
        around = best(around, [None])[None]
    return best(around, [None, *dict.fromkeys(networks.tolist())])


def _is_usual(run: Run) -> bool:
    return run.network != LAYERS and not run.row["adapter_changes"]


GROUPS: dict[str, Callable[[Run], bool]] = {
    "All networks": _is_usual,
    **{
        f"On Ethos-{npu.upper()}": lambda run, npu=npu: _is_usual(run) and run.row["npu"] == npu
        for npu in ("u55", "u65", "u85")
    },
    "Convolutional, up to 512 MACs": lambda run: (
        _is_usual(run) and run.network != _RECURRENT and int(run.row["macs"]) <= 512
    ),
    "RNNoise": lambda run: _is_usual(run) and run.network == _RECURRENT,
    "Networks with other memory timings": lambda run: run.network != LAYERS and not _is_usual(run),
    "Single layers": lambda run: run.network == LAYERS,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--vela", type=Path, required=True, help="the folder of Vela 5.0.0")
    parser.add_argument("--runs", action="store_true", help="list each network's runs too")
    args = parser.parse_args()
    runs = list(measured_runs(args.vela))
    fits = fit(runs)
    print(f"Fitted to all: {fits[None]}\n")
    ours = [float(np.expm1(errors([run], fits[run.network])[0])) for run in runs]
    velas = [run.vela_cycles / run.cycles - 1 for run in runs]
    print(f"| Runs | Count | Median | Worst | Vela: median | Vela: worst |\n{'| --- ' * 6}|")
    for title, belongs in GROUPS.items():
        cells = []
        for side in ours, velas:
            sizes = [abs(error) for run, error in zip(runs, side, strict=True) if belongs(run)]
            cells += [f"{statistics.median(sizes):.1%}", f"{max(sizes):.0%}"]
        print(f"| {title} | {len(sizes)} | {' | '.join(cells)} |")
    for run, error in zip(runs, ours, strict=True):
        if args.runs and _is_usual(run):
            print(run.network, *(run.row[x] for x in ("series", "npu", "macs")), f"{error:+.0%}")


if __name__ == "__main__":
    main()
