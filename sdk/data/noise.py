"""Tells placeholder data, such as `torch.rand` or `torch.ones` gives, from real data, and
untrained weights from trained ones.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from armsdk.data.tensors import as_array
from armsdk.program.plan import Array, Sample

_MOST_SAMPLES = 32
_DISTINCT_SHARE = 0.9
_DEVIATIONS = 4.5  # How far beyond chance a pattern must be.
_FEWEST_LAYERS, _FEWEST_WEIGHTS = 8, 64


def is_trial(samples: Sequence[Sample], parameters: Iterable[Any]) -> bool:
    """Whether a model is only being tried out, so that its outputs mean nothing yet."""
    return looks_like_noise(samples) or are_untrained(map(as_array, parameters))


def looks_like_noise(samples: Sequence[Sample]) -> bool:
    """Whether no input has a pattern: neighbours are unrelated, and all positions are alike."""
    chosen = samples[:: -(-len(samples) // _MOST_SAMPLES)]
    distinct = {tuple(x.tobytes() for x in sample): sample for sample in chosen}.values()
    return all(_is_noise(np.stack(port)) for port in zip(*distinct, strict=True))


def is_placeholder(sample: Sample) -> bool:
    """Whether each float tensor could be from `torch.rand`, `randn`, `zeros` or `ones`."""
    floats = [x.astype(np.float64) for x in sample if x.dtype.kind == "f" and x.size]
    return looks_like_noise([sample]) and all(map(_is_standard, floats))


def _is_standard(values: Array) -> bool:
    if not values.any() or (values == 1).all():
        return True
    if len(np.unique(values)) < min(values.size, 1 << 16) * _DISTINCT_SHARE:
        return False
    is_uniform = values.min() >= 0 and values.max() < 1
    scores = (values - 0.5) * math.sqrt(12) if is_uniform else values
    chance = _DEVIATIONS / math.sqrt(values.size)
    return bool(abs(scores.mean()) < chance and abs(np.square(scores).mean() - 1) < 2 * chance)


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


def are_untrained(parameters: Iterable[Array]) -> bool:
    """Whether a deep network's weights are all still as PyTorch draws them."""
    weights = [
        x.reshape(len(x), -1) for x in parameters if x.ndim > 1 and x.size >= _FEWEST_WEIGHTS
    ]
    return len(weights) >= _FEWEST_LAYERS and all(map(_is_drawn, weights))


def _is_drawn(rows: Array) -> bool:
    """Whether the weights lie evenly within the bound that PyTorch's layers start from."""
    shares = np.square(rows.astype(np.float64)) * rows.shape[1]
    chance = _DEVIATIONS / math.sqrt(rows.size)
    return bool(shares.max() <= 1 + 1e-6 and abs(3 * shares.mean() - 1) < chance)
