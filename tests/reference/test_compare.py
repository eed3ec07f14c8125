import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armsdk.reference.compare import BEYOND_ANY_TOLERANCE, sqnr_db, steps_apart, worst_elements

CODES = st.integers(-32768, 32767)


@given(CODES, CODES, st.floats(2.0**-30, 2.0**10, width=32))
def test_steps_between_dequantized_values_are_those_between_their_codes(first, second, scale):
    actual, expected = (np.float32([code]) * np.float32(scale) for code in (first, second))
    assert steps_apart(actual, expected, scale).item() == abs(first - second)


def test_part_of_a_step_counts_as_a_whole_one():
    assert steps_apart(np.float32([0, 0]), np.float32([0.4, 1.4]), 1.0).tolist() == [1, 2]


@pytest.mark.parametrize("scale", [0.1, None])
@pytest.mark.parametrize("wrong", [np.nan, np.inf, -np.inf])
def test_nan_or_infinity_on_one_side_never_passes(wrong, scale):
    odd, plain = np.float32([wrong, 1]), np.float32([1, 1])
    assert steps_apart(odd, plain, scale).tolist() == [BEYOND_ANY_TOLERANCE, 0]
    assert steps_apart(plain, odd, scale).tolist() == [BEYOND_ANY_TOLERANCE, 0]
    assert steps_apart(odd, odd, scale).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", [np.int64, np.int8, bool])
def test_indices_and_booleans_have_no_tolerance(dtype):
    steps = steps_apart(np.array([0, 1], dtype), np.array([1, 1], dtype), None)
    assert steps.tolist() == [BEYOND_ANY_TOLERANCE, 0]


def test_unquantized_floats_are_held_to_sixteen_bits_of_their_peak():
    expected = np.float32([4, 1, 0])
    assert steps_apart(expected + np.float32([0, 3 * 2**-14, 0]), expected, None).tolist() == [
        0,
        3,
        0,
    ]
    assert steps_apart(np.float32([1e-9]), np.float32([0]), None).item() == BEYOND_ANY_TOLERANCE


def test_sqnr_pools_samples_and_stays_finite():
    ones = np.ones(4, np.float32)
    assert sqnr_db([ones, ones * 1.5], [ones, ones]) == pytest.approx(10 * np.log10(8))
    assert sqnr_db([ones], [ones]) == 200
    assert sqnr_db([ones], [ones * 0]) == sqnr_db([ones * np.nan], [ones]) == -200
    assert sqnr_db([ones], [ones * np.inf]) is None


def test_the_worst_elements_come_first_and_equal_ones_are_left_out():
    actual, expected = [np.zeros((2, 2))] * 2, [np.zeros((2, 2)), np.array([[0, 1.0], [5, 0]])]
    steps = [steps_apart(a, e, 1.0) for a, e in zip(actual, expected, strict=True)]
    found = worst_elements(actual, expected, steps, 5)
    assert [(e.sample, e.index, e.steps) for e in found] == [(1, (1, 0), 5), (1, (0, 1), 1)]
