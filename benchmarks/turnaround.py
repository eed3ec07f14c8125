"""Time `armsdk deploy`: cold, repeated, with ever more data, and with ever more operators.

python -m benchmarks.turnaround [data] [operators]
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

USUAL_CALIBRATION, USUAL_INPUTS = 16, 8
TUNING_SAMPLES = 64
FACTORS = (1, 10, 100)

# Each has about 200 operators for each unit of SIZE.
LONG_MODELS = {
    "Residual convolutions": """
class Block(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)

def block():
    return Block(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 1))

model, shape = nn.Sequential(*(block() for _ in range(50 * SIZE))), (1, 8, 8, 8)
""",
    "GRU": "model, shape = nn.GRU(16, 16, batch_first=True), (1, 10 * SIZE, 16)",
}
_MODEL_FILE = """
import torch
from torch import nn

torch.manual_seed(0)
SIZE = {size}
{model}
model.eval()
calibration = [(torch.randn(shape),) for _ in range(16)]
inputs = calibration[0]
"""


def deploy(folder: Path, *arguments: str, expected: int = 0) -> str:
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
    if (status := os.waitstatus_to_exitcode(status)) != expected:
        raise SystemExit(f"armsdk deploy {' '.join(arguments)} gave status {status}")
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.monotonic() - start:.1f} | {cpu:.1f} | {usage.ru_maxrss / 1024:.0f}"


def images(folder: Path, count: int) -> str:
    path = folder / f"{count}.npy"
    np.save(path, np.random.default_rng(count).random((count, 3, 32, 32), np.float32))
    return str(path)


def more_data(folder: Path) -> Iterator[tuple[str, str]]:
    """On the built-in example."""
    for run in ("Cold", "Again, with the lowering reused"):
        yield run, deploy(folder / "example")
    data: tuple[str, ...] = "--calibration", images(folder, TUNING_SAMPLES)
    for flag in "--tune", "--no-tune":
        run = f"Cold, {TUNING_SAMPLES} calibration samples, `{flag}`"
        yield run, deploy(folder / flag, *data, flag)
    for factor in FACTORS:
        calibration, inputs = USUAL_CALIBRATION * factor, USUAL_INPUTS * factor
        data = "--calibration", images(folder, calibration), "--inputs", images(folder, inputs)
        run = f"Cold, {calibration:,} calibration samples and {inputs} inputs"
        yield run, deploy(folder / str(factor), *data)


def more_operators(folder: Path) -> Iterator[tuple[str, str]]:
    def written(name: str, size: int) -> tuple[Path, str]:
        file = folder / f"{name.split()[0]}_{size}.py"
        file.write_text(_MODEL_FILE.format(size=size, model=LONG_MODELS[name]))
        return file.with_suffix(""), str(file)

    for name, size in itertools.product(LONG_MODELS, (1, 3, 10)):
        yield f"{name}, {200 * size:,} operators", deploy(*written(name, size))
    yield "GRU, 200,000 operators: refused", deploy(*written("GRU", 1000), expected=2)


def main() -> None:
    parts = {"data": more_data, "operators": more_operators}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    print("| Run | Seconds | CPU seconds | Peak MiB |\n| --- | --- | --- | --- |")
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            for run, figures in parts[part](Path(scratch)):
                print(f"| {run} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
