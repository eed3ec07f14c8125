"""The TOSA operators that normalize quantized groups and apply the affine terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from armsdk.lower.norm.fixed_point import (
    INVERSE_ROOT_SCALE,
    MAX_SHIFT,
    SAFE_BITS,
    FixedPoint,
    integers,
    run_length,
)
from armsdk.lower.norm.moments import Moments, measure
from armsdk.tosa import DType, Value

Floats = NDArray[np.float64]

NEWTON_STEPS = {DType.INT8: 2, DType.INT16: 3}
MOST_OUTPUT_FRACTION = 16
_PREFERRED_RUN = 256
_LONGEST_AXIS = 1 << 16  # Vela cuts a longer one, and on Ethos-U55 often wrongly.


@dataclass(frozen=True)
class Norm:
    """A normalization in codes: output = gain * (x - mean) / sqrt(variance + eps) + offset.

    Gain and offset have the shape (groups, channels in a group).
    """

    gain: Floats
    offset: Floats
    eps: float


def normalize(ops: FixedPoint, codes: Value, layout: Sequence[int], norm: Norm) -> Value:
    """Normalize int8 or int16 codes, viewed as (batch, groups, channels in a group, positions).

    Vela copies a tensor that is read under two shapes, so each form below keeps to one view.
    """
    batch, _, _, positions = layout
    if positions == 1:
        result, fraction = _by_element(ops, codes, batch, norm)
    else:
        result, fraction = _by_run(ops, codes, batch, positions, norm)
    return ops.reshape(ops.narrow(result, codes.dtype, fraction), codes.shape)


def _by_run(
    ops: FixedPoint, codes: Value, batch: int, positions: int, norm: Norm
) -> tuple[Value, int]:
    """Each run of a channel's positions gets one slope and one intercept, which hold all terms."""
    length = _run_length(positions)
    gain, offset = (
        np.tile(terms.repeat(positions // length, axis=1), (batch, 1))
        for terms in (norm.gain, norm.offset)
    )
    groups, runs = gain.shape
    moments = measure(ops, ops.reshape(codes, (groups, runs, length)), (groups, 1, 1), norm.eps)
    fraction = _output_fraction(moments, norm)
    inverse = ops.inverse_root(moments.variance, NEWTON_STEPS[codes.dtype])
    slope, shift = _slope(ops, moments, ops.reshape(inverse, (groups, 1)), gain * 2.0**fraction)
    mean = ops.reshape(moments.mean, (groups, 1))
    at_mean = ops.product(slope, mean, shift + moments.mean_fraction)
    intercept = ops.binary("SUB", integers(offset * 2.0**fraction, 2), at_mean)

    per_run = (groups, runs, 1)
    result = ops.multiply(ops.widen(moments.codes), ops.reshape(slope, per_run), shift)
    return ops.binary("ADD", result, ops.reshape(intercept, per_run)), fraction


def _by_element(ops: FixedPoint, codes: Value, batch: int, norm: Norm) -> tuple[Value, int]:
    """With one position to a channel nothing can be folded: normalize, then apply the terms."""
    groups, channels = view = norm.gain.shape
    if groups == 1 and channels > _LONGEST_AXIS:
        view = (channels // _run_length(channels), _run_length(channels))
    per_group = (batch, groups, 1)
    moments = measure(ops, ops.reshape(codes, (batch, *view)), per_group, norm.eps)
    fraction = _output_fraction(moments, norm)
    inverse = ops.inverse_root(moments.variance, NEWTON_STEPS[codes.dtype])
    peak = norm.gain.flat[np.abs(norm.gain).argmax()]
    slope, shift = _slope(ops, moments, inverse, np.array(peak * 2.0**fraction))
    at_mean = ops.product(slope, moments.mean, shift + moments.mean_fraction)

    result = ops.multiply(ops.widen(moments.codes), ops.reshape(slope, per_group), shift)
    result = ops.binary("SUB", result, ops.reshape(at_mean, per_group))
    if (norm.gain != peak).any():
        ratios = norm.gain.reshape(view) / peak * 2**SAFE_BITS
        result = ops.multiply(result, _staged(ops, ratios), SAFE_BITS)
    offsets = norm.offset.reshape(view) * 2.0**fraction
    return ops.binary("ADD", result, _staged(ops, offsets)), fraction


def _run_length(count: int) -> int:
    return run_length(count, _PREFERRED_RUN) or run_length(count, _LONGEST_AXIS) or count


def _staged(ops: FixedPoint, terms: Floats) -> Value:
    """A copy in scratch, since the NPU would read a constant from flash again for every row."""
    return ops.binary("ADD", integers(terms, 3), 0)


def _slope(ops: FixedPoint, moments: Moments, inverse: Value, gain: Floats) -> tuple[Value, int]:
    """gain / deviation, and its number of fraction bits."""
    fraction = max(0, math.frexp(moments.reach * moments.least_deviation)[1])
    factors = gain * 2.0 ** (fraction + moments.variance_fraction / 2) / INVERSE_ROOT_SCALE
    shift = min(MAX_SHIFT, SAFE_BITS - math.frexp(np.abs(factors).max())[1])
    return ops.multiply(inverse, integers(factors * 2.0**shift, 2), shift), fraction


def _output_fraction(moments: Moments, norm: Norm) -> int:
    """The most fraction bits with which no term of the output can overflow."""
    largest = max(moments.reach * np.abs(norm.gain).max(), np.abs(norm.offset).max())
    return min(MOST_OUTPUT_FRACTION, SAFE_BITS - 1 - math.frexp(largest)[1])
