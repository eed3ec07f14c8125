"""The TOSA operators of an RMS norm whose channels each have a step of their own."""

import math
from collections.abc import Sequence

import numpy as np

from armsdk.lower.norm.fixed_point import (
    INVERSE_ROOT_SCALE,
    SAFE_BITS,
    FixedPoint,
    ceil_log2,
    integers,
)
from armsdk.lower.norm.recipe import MOST_OUTPUT_FRACTION, NEWTON_STEPS, Norm
from armsdk.tosa import DType, Value


def most_gain_energy(channels: int) -> int:
    """Up to this sum of squared gains, the squares of the smallest codes are summed exactly."""
    return 1 << max(0, SAFE_BITS - 2 - ceil_log2(channels))


def rms_normalize(
    ops: FixedPoint, codes: Value, zero_point: int, gains: Sequence[int], norm: Norm
) -> Value:
    """Rows of `codes` times `gains` are normalized."""
    count, lift = len(gains), 1 << 7 if codes.dtype is DType.INT8 else 1
    rows = codes.count // count
    values = ops.widen(ops.reshape(codes, (1, rows, count)))
    if zero_point:
        values = ops.binary("SUB", values, zero_point)
    if lift * max(gains) > 1:
        values = ops.multiply(values, integers(np.multiply(gains, lift), 3))
    values, sums, shift = _shifted_up(ops, values, gains, norm.eps * lift**2 * count)

    inverse = ops.reshape(ops.inverse_root(sums, NEWTON_STEPS[codes.dtype]), (1, rows, 1))
    unit_shift = (shift + 3) // 2
    units = ops.multiply(values, inverse, unit_shift)
    gain = norm.gain * math.sqrt(count)
    largest = max(np.abs(gain).max(), np.abs(norm.offset).max())
    fraction = min(MOST_OUTPUT_FRACTION, SAFE_BITS - 1 - math.frexp(largest)[1])
    factors = gain * 2 ** (unit_shift - shift / 2 + fraction + SAFE_BITS) / INVERSE_ROOT_SCALE
    result = ops.multiply(units, integers(factors, 3), SAFE_BITS)
    if norm.offset.any():
        result = ops.binary("ADD", result, integers(norm.offset * 2.0**fraction, 3))
    return ops.reshape(ops.narrow(result, codes.dtype, fraction), codes.shape)


def _shifted_up(
    ops: FixedPoint, values: Value, gains: Sequence[int], eps: float
) -> tuple[Value, Value, int]:
    """Each row as large as its squares allow, their sum with eps, and that sum's right shift."""
    _, rows, count = values.shape
    shift = max(ceil_log2(sum(gain**2 for gain in gains)), math.frexp(eps)[1] - SAFE_BITS + 2)
    shift = min(shift, SAFE_BITS)
    eps = min(eps * 2.0**-shift, 1 << SAFE_BITS - 2)
    least = count // 2 + 1 + math.ceil(eps)
    pairs = ops.spare_bit_pairs(ops.binary("ADD", ops.square_sums(values, rows, shift), least))
    values = ops.shift_left(values, ops.reshape(pairs, (1, rows, 1)))

    most_pairs = (31 - least.bit_length()) // 2
    shortfall = ops.subtract_from(2 * most_pairs, ops.binary("ADD", pairs, pairs))
    eps_units = integers(np.full(rows, eps * 4.0**most_pairs / 2), 2)
    sums = ops.square_sums(values, rows, shift + 1)
    sums = ops.binary("ADD", sums, ops.shift_right(eps_units, shortfall))
    return values, ops.binary("MAXIMUM", sums, 2), shift + 1
