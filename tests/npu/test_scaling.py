import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armsdk.npu.errors import WeightError
from armsdk.npu.scaling import Rounding, Scale, unpack_records

HALF = Fraction(1, 2)


def by_definition(value, multiplier, shift, rounding):
    """The double modes really round twice here, where the model adds one constant."""
    exact = Fraction(value * multiplier, 1 << shift)
    if rounding in (Rounding.DOUBLE, Rounding.DOUBLE_UP):
        if shift <= 31:
            return math.floor(exact + HALF)
        exact = Fraction(math.floor(exact * 2 ** (shift - 31) + HALF), 2 ** (shift - 31))
    if rounding is Rounding.FLOOR:
        return math.floor(exact)
    if rounding is Rounding.TO_ZERO:
        return math.trunc(exact)
    if rounding in (Rounding.SYMMETRIC, Rounding.DOUBLE) and exact < 0:
        return -math.floor(HALF - exact)
    return math.floor(exact + HALF)


@pytest.mark.parametrize("rounding", Rounding)
@given(
    value=st.integers(-300, 300) | st.integers(-(2**47), 2**47),
    multiplier=st.sampled_from([1, 2**30, 3 << 29]) | st.integers(0, 2**32 - 1),
    shift=st.integers(28, 36) | st.integers(0, 63),
    per_channel=st.booleans(),
)
def test_scaling_is_exact_at_any_width(rounding, value, multiplier, shift, per_channel):
    wrap = (lambda number: np.array([number])) if per_channel else int
    values = np.full((1, 1, 1), value)
    result = Scale(wrap(multiplier), wrap(shift), rounding).apply(values).item()
    expected = by_definition(value, multiplier, shift, rounding)
    # Far past any output, only the sign and the low bits matter.
    assert result % 2**48 == expected % 2**48
    assert max(-(2**60), min(result, 2**60)) == max(-(2**60), min(expected, 2**60))
    assert values.item() == value


def test_records_hold_a_signed_bias_and_an_unsigned_multiplier():
    record = (-5).to_bytes(5, "little", signed=True) + (2**32 - 2).to_bytes(4, "little") + b"\x3f"
    fields = unpack_records(record * 2, 2, bias_bits=40, multiplier_bits=32, shift_byte=9)
    assert fields.tolist() == [[-5, -5], [2**32 - 2] * 2, [63, 63]]
    with pytest.raises(WeightError, match="too few for 2 channels"):
        unpack_records(record, 2, bias_bits=40, multiplier_bits=32, shift_byte=9)


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize("shift", [20, 31, 32, 62, 63])
@pytest.mark.parametrize("multiplier", [0, 1, 2**31])
def test_products_past_64_bits(rounding, shift, multiplier):
    values = [-(2**47), -(2**31), -1, 0, 2**31, 2**47 - 1]
    result = Scale(multiplier, shift, rounding).apply(np.array([[values]]))
    assert result[0, 0].tolist() == [by_definition(v, multiplier, shift, rounding) for v in values]
