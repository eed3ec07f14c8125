"""Runs whole quantized graphs against the float one, to choose between them."""

from collections.abc import Callable

import torch
from torch.fx import GraphModule

from armsdk.lower.quantize.calibration import Samples
from armsdk.program.plan import Sample
from armsdk.reference.baseline import Baseline
from armsdk.reference.signal import Signal

_MOST_SAMPLES = 32


def signals_against(
    exact: GraphModule, calibration: Samples, *, is_trial: bool
) -> Callable[[GraphModule], list[Signal]]:
    """Gives a function that measures a quantized graph's float outputs on calibration samples."""
    samples = calibration[:: -(-len(calibration) // _MOST_SAMPLES)]

    @torch.no_grad()
    def outputs(graph: GraphModule) -> list[Sample]:
        results = ([x.numpy() for x in graph(*s) if x.dtype == torch.float32] for s in samples)
        return list(zip(*results, strict=True))

    wanted = outputs(exact)
    baselines = [Baseline.of(values, is_trial=is_trial) for values in wanted]

    def measure(graph: GraphModule) -> list[Signal]:
        return [
            Signal("", [x.reshape(values[0].shape) for x in actual], values, baseline)
            for actual, values, baseline in zip(outputs(graph), wanted, baselines, strict=True)
        ]

    return measure
