"""The mean and variance of each group of codes, for any codes that the type can hold."""

import math
from dataclasses import dataclass

import numpy as np

from armsdk.lower.norm.fixed_point import SAFE_BITS, FixedPoint, ceil_log2, integers
from armsdk.tosa import DType, Value

MAX_GROUP_SIZE = 1 << 21  # Beyond it, int16 results can be more than two steps off.

_INT16_MEAN_FRACTION = 13


@dataclass(frozen=True)
class Moments:
    """Codes that normalize as the input does, and a row each of their means and variances."""

    codes: Value
    mean: Value
    mean_fraction: int
    variance: Value  # With eps added.
    variance_fraction: int
    least_deviation: float  # In codes.
    reach: float  # An upper bound on |code| / deviation.


def measure(ops: FixedPoint, codes: Value, per_group: tuple[int, ...], eps: float) -> Moments:
    """`per_group` is the shape of `codes` with 1 on a group's axes. `eps` is in squared codes."""
    if codes.dtype is DType.INT8:
        return _measure_int8(ops, codes, math.prod(per_group), eps)
    return _measure_int16(ops, codes, per_group, eps)


def _fraction_for(eps: float, most: int) -> int:
    """The number of fraction bits with which a variance still has room for eps."""
    return min(most, SAFE_BITS - 1 - math.frexp(eps)[1])


def _measure_int8(ops: FixedPoint, codes: Value, groups: int, eps: float) -> Moments:
    """32 bits hold the mean square so finely that the squared mean can simply be subtracted."""

    def square(run: Value) -> Value:
        # Stored in 16 bits, the squares take half the scratch.
        return ops.widen_for_sum(ops.narrow(ops.multiply(run, run), DType.INT16, 0))

    mean_fraction, fraction = 22, _fraction_for(eps, 16)
    mean = ops.averages(codes, groups, ops.widen_for_sum, 7, mean_fraction)
    mean_square = ops.averages(codes, groups, square, 14, fraction)
    variance = ops.binary("SUB", mean_square, ops.product(mean, mean, 2 * mean_fraction - fraction))

    rounding_error = 6
    eps_units = max(round(eps * 2.0**fraction), rounding_error + 2)
    variance = ops.binary("ADD", variance, eps_units)
    least = math.sqrt((eps_units - rounding_error) * 2.0**-fraction)
    return Moments(codes, mean, mean_fraction, variance, fraction, least, 128 / least)


def _measure_int16(
    ops: FixedPoint, codes: Value, per_group: tuple[int, ...], eps: float
) -> Moments:
    """Squares need 30 bits each, so centre every group and shift it up as far as it can go."""
    groups = math.prod(per_group)
    count = codes.count // groups
    mean_fraction, fraction = _INT16_MEAN_FRACTION, _fraction_for(eps, -1)
    mean = ops.averages(codes, groups, ops.widen_for_sum, 15, mean_fraction)
    spread, least_spread = _bound_variance(ops, codes, mean, eps)
    gain = ops.spare_bit_pairs(spread)
    most_gain = (31 - least_spread.bit_length()) // 2

    centre = ops.shift_right(mean, mean_fraction)
    centres = ops.narrow(ops.reshape(centre, per_group), DType.INT16, 0)
    centred = ops.binary("SUB", ops.widen_for_sum(codes), ops.widen_for_sum(centres))
    codes = ops.shift_left(centred, ops.reshape(gain, per_group))
    mean = ops.shift_left(ops.binary("SUB", mean, ops.shift_left(centre, mean_fraction)), gain)

    # The gain bounds the mean of these squares, which is all that their sum needs.
    shift = ceil_log2(count) + 1
    mean_square = ops.averages(
        codes,
        groups,
        lambda run: ops.multiply(run, run, shift),
        SAFE_BITS + 1 - shift,
        fraction + shift,
    )
    variance = ops.binary("SUB", mean_square, ops.product(mean, mean, 2 * mean_fraction - fraction))

    # eps grows with the gain. A constant group has the greatest gain, or one less.
    eps_units = max(round(eps * 2.0 ** (2 * most_gain + fraction)), 32)
    shortfall = ops.subtract_from(2 * most_gain, ops.binary("ADD", gain, gain))
    scaled_eps = ops.shift_right(integers(np.full(groups, eps_units), 2), shortfall)
    variance = ops.binary("ADD", variance, scaled_eps)
    least = math.sqrt(eps_units / 8 * 2.0**-fraction)
    # No element lies more than sqrt(count) deviations from the mean, nor the mean more than
    # one from the nearest integer.
    reach = min(2 * math.sqrt(count) + 1, 2.0 ** (16 + most_gain) / least)
    return Moments(codes, mean, mean_fraction, variance, fraction, least, reach)


def _bound_variance(ops: FixedPoint, codes: Value, mean: Value, eps: float) -> tuple[Value, int]:
    """A little more than each int16 group's variance plus eps, and the least that this can be."""
    count_bits = ceil_log2(codes.count // mean.count)
    # Small enough that a nearly constant group gets a gain with which its squares sum exactly.
    shift = min(count_bits, 12, 26 - count_bits)
    mean_square = ops.averages(
        codes,
        mean.count,
        lambda run: ops.scale(ops.multiply(run, run), 2.0**-shift),
        SAFE_BITS - shift,
        shift,
    )
    estimate = ops.binary("SUB", mean_square, ops.product(mean, mean, 2 * _INT16_MEAN_FRACTION))
    rounding_error = (1 << shift) // 2 + 12
    least = rounding_error + min(math.ceil(eps), 1 << SAFE_BITS - 1)
    return ops.binary("ADD", estimate, least + rounding_error), least
