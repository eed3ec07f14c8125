"""What a float output does on the calibration samples, which says how much of it is signal.

A few inputs, or a steady recording, may hardly move an output. Their error is then held against
the variation that the model was calibrated for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from armsdk.program.plan import Array, Sample
from armsdk.reference.outliers import are_far, distances, fills

FEWEST_SAMPLES = 4  # Fewer say nothing of an output's variation.

_OUTLIERS_ONE_IN = 16
# Untrained layers let the signal fade, and leave their biases: small, or many and around zero.
_SMALL_OFFSET, _MANY_OFFSETS = 2.0, 8
_FADED = 4  # By so much their power then exceeds that of the signal.
_SUSPICIOUSLY_SMALL = 2.0**-12  # Of the inputs' peak.
_JITTER, _JITTERED_SAMPLES = 2.0**-21, 8


@dataclass(frozen=True)
class Baseline:
    """The arrays have the shape of the output."""

    count: int
    mean: Array
    variance: Array  # Without the samples that lie furthest out.
    low: Array
    high: Array
    is_trial: bool = False  # Whether the inputs were placeholder data, or the weights untrained.
    float_noise: float = 0.0  # The power of float32's own rounding, where that could matter.

    @classmethod
    def of(cls, outputs: Sequence[Array], *, is_trial: bool) -> Self:
        stacked = np.stack(outputs).astype(np.float64)
        is_known = np.isfinite(stacked)
        is_known &= ~fills(np.where(is_known, stacked, 0))
        values = np.where(is_known, stacked, _mean(stacked, is_known))
        found = distances(values)
        left_out = max(len(values) // _OUTLIERS_ONE_IN, are_far(found).sum())
        usual = values[np.argsort(found)[: len(values) - left_out]]
        return cls(len(values), usual.mean(0), usual.var(0), values.min(0), values.max(0), is_trial)

    def for_unlike_inputs(self) -> Self:
        """Inputs that are nothing like the calibration samples have only their own signal."""
        return replace(self, count=0, is_trial=False)

    @property
    def floor(self) -> float:
        """The power of the offsets that are all that an untrained network makes of noise."""
        if not self.is_trial or not self.mean.size:
            return 0.0
        are_scattered = self.mean.size >= _MANY_OFFSETS and self.mean.mean() ** 2 < self.mean.var()
        is_modest = are_scattered | (np.abs(self.mean) <= _SMALL_OFFSET)
        powers = np.square(self.mean)[is_modest]
        has_faded = powers.sum() > _FADED * self.variance.sum()
        return float(powers.mean()) if has_faded else 0.0


def measure_baselines(
    samples: Sequence[Sample],
    outputs: Sequence[Sample],
    run: Callable[[Sequence[Sample]], Sequence[Sample]],
    *,
    is_trial: bool,
) -> list[Baseline]:
    """One for each output. `run` is the float model that gave `outputs`, from its first state."""
    count = len({tuple(x.tobytes() for x in sample) for sample in samples})
    baselines = [
        replace(Baseline.of(values, is_trial=is_trial), count=count)
        for values in zip(*outputs, strict=True)
    ]
    first = samples[:_JITTERED_SAMPLES]
    peak = max(
        (float(np.abs(x).max(initial=0)) for s in first for x in s if _is_real(x)), default=0
    )
    if all((x.high - x.low).min(initial=np.inf) > _SUSPICIOUSLY_SMALL * peak for x in baselines):
        return baselines
    # Where terms cancel to zero, float32 leaves only rounding, which its last bits move entirely.
    random = np.random.default_rng(0)
    moved = run([tuple(_jittered(x, random) for x in sample) for sample in first])
    columns = zip(*outputs[: len(first)], strict=True), zip(*moved, strict=True)
    return [
        replace(baseline, float_noise=_typical_change(before, after))
        for baseline, before, after in zip(baselines, *columns, strict=True)
    ]


def _mean(values: Array, is_known: Array) -> Array:
    return np.asarray(values.sum(0, where=is_known) / np.maximum(is_known.sum(0), 1))


def _is_real(array: Array) -> bool:
    return array.dtype.kind == "f"


def _jittered(array: Array, random: np.random.Generator) -> Array:
    if not _is_real(array):
        return array
    with np.errstate(over="ignore"):
        return np.asarray(array * (1 + _JITTER * random.uniform(-1, 1, array.shape)), array.dtype)


def _typical_change(before: Sequence[Array], after: Sequence[Array]) -> float:
    """A median, since a threshold in the model may flip for a few values."""
    with np.errstate(invalid="ignore"):
        changes = np.square(np.stack(before).astype(np.float64) - np.stack(after))
    changes = changes[np.isfinite(changes)]
    return float(np.median(changes)) if changes.size else 0.0
