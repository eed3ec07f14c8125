"""Distances between tensors: in quantization steps, and as a signal-to-noise ratio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armsdk.program.conversions import finest_step
from armsdk.program.plan import Array, Program

MAX_SQNR_DB = 200.0  # Stands for "equal": JSON has no infinity.
BEYOND_ANY_TOLERANCE = 2**31 - 1

# A float output that was never quantized is held to a 16-bit grid over its largest magnitude.
_FLOAT_STEP = 2.0**-16
# Dequantized 16-bit codes carry up to 0.004 steps of float32 rounding.
_FLOAT_SLACK = 0.01


@dataclass(frozen=True)
class Element:
    """One element of one output in one sample, and how far off it is."""

    sample: int
    index: tuple[int, ...]
    actual: float
    expected: float
    steps: int


def output_scales(program: Program) -> list[float | None]:
    """The size of one quantization step of each output; None if it is not quantized.

    Where columns or parts have steps of their own it is the finest, which hides no error.
    """
    return [
        port.quantization.scale if port.quantization else finest_step(port.tensor, program)
        for port in program.outputs
    ]


def steps_apart(actual: Array, expected: Array, scale: float | None) -> Array:
    """The distance of each element, rounded up to whole steps.

    Indices, booleans and other plain integers have no tolerance: any difference is beyond it,
    and so is a NaN or an infinity on one side alone.
    """
    if actual.dtype.kind != "f" and scale is not None:  # The model's own form is codes.
        distance = np.abs(actual.astype(np.int64) - expected)
        return np.asarray(np.minimum(distance, BEYOND_ANY_TOLERANCE))
    if actual.dtype.kind != "f":
        return np.where(actual == expected, 0, BEYOND_ANY_TOLERANCE)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if scale is None:
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0)) * _FLOAT_STEP
    with np.errstate(all="ignore"):
        distance = np.abs(actual.astype(np.float64) - expected) / scale
    steps = np.nan_to_num(np.ceil(distance - _FLOAT_SLACK), nan=np.inf, posinf=np.inf)
    return np.where(same, 0, np.clip(steps, 0, BEYOND_ANY_TOLERANCE)).astype(np.int64)


def worst_elements(
    actual: Sequence[Array], expected: Sequence[Array], steps: Sequence[Array], count: int
) -> list[Element]:
    """The elements that differ most, over all samples of one output."""
    stacked = np.stack(steps)
    worst = []
    for position in np.argsort(-stacked, axis=None, kind="stable")[:count]:
        sample, *rest = map(int, np.unravel_index(position, stacked.shape))
        index = tuple(rest)
        if distance := int(steps[sample][index]):
            values = float(actual[sample][index]), float(expected[sample][index])
            worst.append(Element(sample, index, *values, distance))
    return worst


def sqnr_db(actual: Sequence[Array], exact: Sequence[Array]) -> float | None:
    """Pooled over all samples. None if the exact values hold NaN or infinity."""
    signal = noise = 0.0
    with np.errstate(all="ignore"):
        for actual_values, exact_values in zip(actual, exact, strict=True):
            wide = exact_values.astype(np.float64)
            signal += float(np.square(wide).sum())
            noise += float(np.square(wide - actual_values).sum())
    if not math.isfinite(signal):
        return None
    if noise == 0:
        return MAX_SQNR_DB
    if signal == 0 or not math.isfinite(noise):
        return -MAX_SQNR_DB
    return max(-MAX_SQNR_DB, min(MAX_SQNR_DB, 10 * math.log10(signal / noise)))
