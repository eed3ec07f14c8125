"""Tells placeholder data, such as `torch.rand` or `torch.ones` gives, from real data."""

import math
from collections.abc import Sequence

import numpy as np

from armsdk.program.plan import Array, Sample

_MOST_SAMPLES = 32
_DEVIATIONS = 4.5  # How far beyond chance a pattern must be.


def looks_like_noise(samples: Sequence[Sample]) -> bool:
    """Whether no input has a pattern: neighbours are unrelated, and all positions are alike."""
    chosen = samples[:: -(-len(samples) // _MOST_SAMPLES)]
    distinct = {tuple(x.tobytes() for x in sample): sample for sample in chosen}.values()
    return all(_is_noise(np.stack(port)) for port in zip(*distinct, strict=True))


def _is_noise(stacked: Array) -> bool:
    values = np.nan_to_num(stacked.astype(np.float64), posinf=0, neginf=0)
    if not values.size or not values.std():
        return True
    values = (values - values.mean()) / values.std()
    positions = values[0].size
    # For noise, the spread of the positions' means follows a chi-squared law.
    spread = len(values) * float(values.mean(0).var())
    if spread > 1 + _DEVIATIONS * (math.sqrt(2 / positions) + 1 / positions):
        return False
    for axis in range(values.ndim):
        rows = np.moveaxis(values, axis, 0)
        products = rows[1:] * rows[:-1]
        if products.size and abs(products.mean()) > _DEVIATIONS / math.sqrt(products.size):
            return False
    return True
