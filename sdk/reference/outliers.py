"""Values so far from an output's others that their distance would pass for its signal.

Values are all samples stacked, with zero for what is not finite.
"""

import numpy as np

from armsdk.program.plan import Array

# A confident score times 255 is no fill, so a positive one must be far larger.
_SHALLOWEST_FILL, _SMALLEST_POSITIVE_FILL = -50, 999
_APART = 8
_MOST_FAR_SHARE, _FAR = 1 / 4, 16


def fills(values: Array) -> Array:
    """Where a mask or a mark for "nothing" stands in the place of a value, in some samples."""
    is_deep = (values <= _SHALLOWEST_FILL) | (values >= _SMALLEST_POSITIVE_FILL)
    if not is_deep.any() or is_deep.all():
        return np.zeros(values.shape, bool)
    deep, others = values[is_deep], values[~is_deep]
    is_apart = np.abs(deep).min() >= _APART * np.abs(others).max()
    is_one_value = np.ptp(deep) < _APART * np.ptp(others)  # A softmax's logarithm moves it a bit.
    return np.asarray(is_deep & ~is_deep.all(0) & is_apart & is_one_value)


def distances(values: Array) -> Array:
    """Of each sample from the median one."""
    squares = np.square(values - np.median(values, 0))
    return np.asarray(np.sqrt(squares.reshape(len(values), -1).sum(1)))


def are_far(found: Array) -> Array:
    """Which of these distances dwarf all others, as when a sensor has glitched."""
    usual = np.quantile(found, 1 - _MOST_FAR_SHARE, method="higher")
    return np.asarray((found > _FAR * usual) & (usual > 0))
