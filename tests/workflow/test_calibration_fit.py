import numpy as np
import pytest

from armsdk.workflow.judge.calibration_fit import InputRanges, are_nearly_alike, what_it_lacks

NOISE = np.random.default_rng(0).standard_normal((32, 1, 300)).astype(np.float32)
COLUMNS = NOISE[..., :3] * np.float32([600, 15, 4]) + np.float32([101325, 50, 21])


def samples(stacked):
    return [(x,) for x in stacked]


@pytest.mark.parametrize(
    ("calibration", "inputs", "sign", "is_gross"),
    [
        (NOISE[:16], NOISE[16:] * 255, "lie outside the calibrated range", True),
        (NOISE[:16], NOISE[16:] * 3, "lie outside the calibrated range", False),
        (NOISE[:16] * 255, NOISE[16:], "far less than the calibrated range", True),
        (COLUMNS[:16], COLUMNS[16:] + np.float32([0, 0, 273]), "input_0[0, 2] lies outside", False),
    ],
)
def test_inputs_that_are_unlike_the_calibration_samples_show(calibration, inputs, sign, is_gross):
    found = InputRanges.of(samples(calibration)).mismatch(samples(inputs))
    assert (sign in found.sign, found.is_gross) == (True, is_gross)


@pytest.mark.parametrize("stacked", [NOISE, COLUMNS])
def test_more_of_the_same_data_raises_no_alarm(stacked):
    assert InputRanges.of(samples(stacked[:16])).mismatch(samples(stacked[16:])) is None
    assert (what_it_lacks(samples(stacked)), are_nearly_alike(samples(stacked))) == (None, False)


@pytest.mark.parametrize(
    ("stacked", "lack"),
    [
        (NOISE[:1], "one example alone"),
        (NOISE[[3] * 32], "constant data"),
        (NOISE[..., :1].repeat(300, -1), "constant data"),
        (NOISE[..., :1], None),
    ],
)
def test_data_that_gives_no_ranges_is_named(stacked, lack):
    assert what_it_lacks(samples(stacked)) == lack


def test_samples_that_hardly_differ_show():
    assert are_nearly_alike(samples(NOISE[0] + NOISE / 1000))
