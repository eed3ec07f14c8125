"""16-bit tanh and sigmoid, which both follow one table of sigmoid(i / 24) - 1/2.

Their input counts steps of 1/12288. The U85 loads the table like any other, and the U55 and U65
have it built in. The rounding is that of TFLite's int16 reference kernels.
"""

from functools import cache

import numpy as np

from armsdk.npu.bits import Values

_INT16_MAX = (1 << 15) - 1

# Bit i says that point i of the built-in table is one above the nearest integer.
_RAISED_POINTS = 0x800011009020440005C0467BAEFA7BD110


def tanh(values: Values, segments: Values) -> Values:
    """tanh(x) is 2 * sigmoid(2 * x) - 1."""
    fine = _follow(values, segments, fraction_bits=8)
    return _round(fine, values, 8).clip(-_INT16_MAX, _INT16_MAX)


def sigmoid(values: Values, segments: Values) -> Values:
    fine = _follow(values, segments, fraction_bits=9) + (1 << 24)
    return _round(fine, values, 10).clip(1, _INT16_MAX)


def built_in_tanh(values: Values) -> Values:
    return tanh(values, _built_in_segments())


def built_in_sigmoid(values: Values) -> Values:
    return sigmoid(values, _built_in_segments())


def _round(fine: Values, values: Values, bits: int) -> Values:
    """Ties go away from the curve's centre."""
    rounded: Values = (fine + (1 << bits >> 1) - (values < 0)) >> bits
    return rounded


def _follow(values: Values, segments: Values, fraction_bits: int) -> Values:
    base, slope = segments
    reach = 256 << fraction_bits
    segment, fraction = np.divmod(values.clip(-reach, reach - 1) + reach, 1 << fraction_bits)
    fine: Values = (base[segment] << fraction_bits) + slope[segment] * fraction
    return fine


@cache
def _built_in_segments() -> Values:
    steps = np.arange(255)
    rising = np.rint(32768 * np.tanh(steps / 48)).astype(np.int64)
    rising += [_RAISED_POINTS >> step & 1 for step in range(len(steps))]
    rising = np.append(rising, [_INT16_MAX, _INT16_MAX])
    points = np.concatenate([-rising[:0:-1], rising])
    return np.array([points[:-1], np.diff(points)])
