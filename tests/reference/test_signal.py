import numpy as np
import pytest

from armsdk.reference.signal import Signal

RANDOM = np.random.default_rng(0)


def signal(exact, step):
    return Signal("y", list(np.round(exact / step) * step), list(exact))


def detections():
    exact = RANDOM.uniform(0, 640, (2, 1, 7, 40))
    exact[:, :, 4:] /= 640
    return exact


@pytest.mark.parametrize(
    ("axes", "name"), [((0, 1, 2, 3), "y[:, 4:7]"), ((0, 1, 3, 2), "y[:, :, 4:7]")]
)
def test_a_ruined_slice_is_named_along_any_axis(axes, name):
    found = signal(detections().transpose(axes), 1.5)
    assert (found.lost_part().name, found.lost_part().levels) == (name, 2)
    assert found.worst_part(below_db=20).name == name
    assert found.worst_part(below_db=-20) is None


def test_few_levels_count_even_above_the_low_mark():
    exact = detections()
    exact[:, :, 4:] += 2
    part = signal(exact, 1).lost_part()
    assert (part.name, part.levels) == ("y[:, 4:7]", 2)
    assert part.sqnr_db > 15


def test_a_whole_output_is_named_as_one():
    assert signal(RANDOM.normal(size=(4, 1, 8, 8)), 100).lost_part().name == "y"


def constant_channel():
    exact = RANDOM.normal(size=(32, 1, 4, 8))
    exact[:, :, 1], exact[:, :, 2] = 0.001, 0
    return exact


def probabilities():
    scores = np.exp(RANDOM.normal(size=(64, 1, 5)) + np.array([8, 8, 0, 0, -4]))
    return scores / scores.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    "exact", [constant_channel(), probabilities(), np.eye(6)[RANDOM.integers(0, 5, (64, 1))]]
)
def test_constant_channels_and_one_hot_rows_raise_no_alarm(exact):
    found = signal(exact, 1 / 128)
    assert found.lost_part() is None
    assert found.worst_part(below_db=20) is None


def test_a_score_that_is_near_zero_by_chance_raises_no_alarm():
    found = signal(np.array([[[5.0, -3.0, 0.01]]]), 1 / 16)
    assert (found.lost_part(), found.worst_part(below_db=20)) == (None, None)
    assert found.has_lone_values
