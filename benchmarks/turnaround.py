"""Time `armsdk deploy` on the built-in example: cold, repeated, and with ever more data.

python -m benchmarks.turnaround
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

USUAL_CALIBRATION, USUAL_INPUTS = 16, 8
TUNING_SAMPLES = 64
FACTORS = (1, 10, 100)


def deploy(folder: Path, *arguments: str) -> str:
    """Run one deployment, with a cache and build directory that only `folder` has used."""
    folder.mkdir(exist_ok=True)
    start = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, "-m", "armsdk", "deploy", *arguments],
        cwd=folder,
        env={**os.environ, "ARMSDK_CACHE_DIR": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"armsdk deploy {' '.join(arguments)} did not pass")
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.monotonic() - start:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:.0f}"


def images(folder: Path, count: int) -> str:
    path = folder / f"{count}.npy"
    np.save(path, np.random.default_rng(count).random((count, 3, 32, 32), np.float32))
    return str(path)


def main() -> None:
    print("| Run | Seconds | CPU seconds | Peak MiB |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for run in ("Cold", "Again, with the lowering reused"):
            print(f"| {run} | {deploy(folder / 'example')} |", flush=True)
        data = "--calibration", images(folder, TUNING_SAMPLES)
        for flag in "--tune", "--no-tune":
            run = f"Cold, {TUNING_SAMPLES} calibration samples, `{flag}`"
            print(f"| {run} | {deploy(folder / flag, *data, flag)} |", flush=True)
        for factor in FACTORS:
            calibration, inputs = USUAL_CALIBRATION * factor, USUAL_INPUTS * factor
            data = "--calibration", images(folder, calibration), "--inputs", images(folder, inputs)
            run = f"Cold, {calibration:,} calibration samples and {inputs} inputs"
            print(f"| {run} | {deploy(folder / str(factor), *data)} |", flush=True)


if __name__ == "__main__":
    main()
