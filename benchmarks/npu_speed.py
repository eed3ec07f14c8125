"""Times the NPU model and the TOSA reference model on one graph, in CPU seconds.

    OMP_NUM_THREADS=1 python -m benchmarks.npu_speed [FILE.tosa]

Without a file it lowers MobileNetV2. Exits with status 1 if the outputs differ.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
import tosa_reference_model

from armsdk.lower.compile.vela import run_vela
from armsdk.lower.pipeline import lower_to_tosa
from armsdk.npu import run_stream
from armsdk.spec.npu import Npu
from armsdk.spec.options import LowerOptions
from armsdk.tosa import read_graph
from testkit.models import CASES
from testkit.npu_trials import settings_for

NPUS = (Npu.U55_128, Npu.U65_512, Npu.U85_256)
REPEATS = 5


def mobilenet_v2() -> bytes:
    case = CASES["mobilenet_v2"]()
    program = torch.export.export(case.module, case.calibration[0])
    samples = [tuple(tensor.numpy() for tensor in sample) for sample in case.calibration[:2]]
    return lower_to_tosa(program, samples, "int", LowerOptions(tune=False, goal=None)).graph


def median_seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return statistics.median(times)


@click.command(help=__doc__)
@click.argument("file", required=False, type=click.Path(exists=True, path_type=Path))
def main(file: Path | None) -> None:
    graph = file.read_bytes() if file else mobilenet_v2()
    rng = np.random.default_rng(0)
    inputs = [
        rng.integers(port.dtype.minimum, port.dtype.maximum, port.shape, port.dtype.numpy)
        for port in read_graph(graph).inputs
    ]
    # Called directly, so that both models run in this process and count toward its CPU time.
    reference = partial(tosa_reference_model.run, graph, inputs)
    expected = [array.tobytes() for array in reference()[0]]
    reference_seconds = median_seconds(reference)
    print(f"{'TOSA reference model':22} {reference_seconds:.3f} s")

    for npu in NPUS:
        stream = run_vela(graph, settings_for(npu)).stream
        model = partial(run_stream, stream, [array.tobytes() for array in inputs])
        start = time.perf_counter()
        if model() != expected:
            raise click.ClickException(f"The outputs on {npu} differ from the reference.")
        first_run = time.perf_counter() - start
        seconds = median_seconds(model)
        print(
            f"{npu:22} {seconds:.3f} s, {seconds / reference_seconds:.2f} of the reference; "
            f"first run, with weight decoding, {first_run:.2f} s of wall time"
        )


if __name__ == "__main__":
    main()
