import numpy as np
import pytest

from armsdk.reference.baseline import Baseline, measure_baselines
from armsdk.reference.signal import Signal

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _same_draws_in_any_order():
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def signal(exact, step, baseline=None):
    return Signal("y", list(np.round(exact / step) * step), list(exact), baseline)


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


def test_an_offset_is_not_signal():
    found = signal(1013 + 3 * RANDOM.normal(size=(100, 1, 1)), 4)
    assert found.sqnr_db == pytest.approx(10 * np.log10(9 / (16 / 12)), abs=1.5)
    assert found.lost_part().is_whole


def test_each_column_has_an_offset_of_its_own():
    exact = RANDOM.normal(size=(64, 1, 3)) * [1, 40, 50] + [1013, 300, -200]
    assert signal(exact, 4).lost_part().name == "y[:, 0]"


def test_one_answer_for_every_sample_is_ruin_whatever_pattern_they_share():
    pattern = RANDOM.normal(size=(1, 6, 6)) * 100
    exact = pattern + RANDOM.normal(size=(32, 1, 6, 6))
    assert Signal("y", [pattern] * 32, list(exact)).lost_part().is_whole


@pytest.mark.parametrize("unknown", [np.nan, np.inf, -np.inf])
def test_samples_without_a_float_value_are_counted_and_the_others_judged(unknown):
    exact = RANDOM.normal(size=(20, 1, 4))
    actual = np.round(exact * 16) / 16
    clean = Signal("y", list(actual[1:]), list(exact[1:]))
    exact[0] = unknown
    found = Signal("y", list(actual), list(exact))
    assert (found.unknown_samples, found.lost_part()) == (1, None)
    assert found.sqnr_db == pytest.approx(clean.sqnr_db)
    assert Signal("y", list(actual * 0), list(exact)).lost_part().is_whole


def test_a_nan_from_the_device_alone_is_ruin():
    exact = RANDOM.normal(size=(20, 1, 4))
    assert Signal("y", [exact[0] * np.nan, *exact[1:]], list(exact)).lost_part()


@pytest.mark.parametrize(("dead", "name"), [(1, None), (8, "y[:, 0:8]")])
def test_one_near_dead_channel_among_many_is_no_ruin(dead, name):
    exact = RANDOM.normal(size=(32, 1, 32))
    exact[..., :dead] /= 1000
    part = signal(exact, 1 / 32).lost_part()
    assert (part and part.name) == name


def test_one_dead_score_among_many_coordinates_is():
    exact = RANDOM.uniform(0, 640, (8, 1, 17, 40))
    exact[:, :, 16] /= 640
    assert signal(exact, 2.5).lost_part().name == "y[:, 16]"


def test_classes_that_are_never_likely_are_rightly_zero():
    exact = 1 / (1 + np.exp(-RANDOM.normal(size=(64, 1, 20)) + np.arange(20)))
    assert signal(exact, 1 / 255).lost_part() is None


def test_a_steady_recording_is_held_against_the_usual_variation():
    usual = Baseline.of(list(RANDOM.normal(size=(64, 1, 2)) * 10), is_trial=False)
    exact = 3 + RANDOM.normal(size=(32, 1, 2)) / 20
    assert signal(exact, 1 / 4, usual).lost_part() is None
    assert signal(exact, 1 / 4, usual.for_unlike_inputs()).lost_part()


def test_a_spike_in_the_calibration_data_is_no_usual_variation():
    exact = RANDOM.normal(size=(64, 1, 2))
    usual = Baseline.of([exact[0] * 1000, *exact[1:]], is_trial=False)
    assert signal(exact, 8, usual).lost_part()


def masked(fill):
    exact = RANDOM.normal(size=(32, 1, 8))
    return np.where(RANDOM.random(exact.shape) < 0.3, fill + exact * (fill == -1e4), exact)


@pytest.mark.parametrize("fill", [-100, -1e4, 9999])
def test_a_masks_fill_is_not_signal(fill):
    exact = masked(fill)
    usual = Baseline.of(list(exact), is_trial=False)
    assert signal(exact, 8, usual).lost_part().is_whole
    fine = signal(exact, 1 / 8, usual)
    assert (fine.lost_part(), fine.unknown_samples) == (None, 0)
    assert fine.sqnr_db == pytest.approx(10 * np.log10(12 * 8**2), abs=1.5)


def test_a_mask_that_the_device_has_lost_is_ruin():
    exact = masked(-100)
    assert Signal("y", list(exact.clip(-1)), list(exact)).lost_part()


def test_a_rare_flip_of_a_computed_mask_is_no_ruin():
    exact = np.concatenate([masked(-1e4) for _ in range(8)])
    actual = exact.copy()
    actual.flat[[exact.argmin(), exact.argmax()]] = 0, -1e4
    assert Signal("y", list(actual), list(exact)).lost_part() is None


@pytest.mark.parametrize("high", [255, 1000, -100])
def test_the_step_between_two_levels_is_signal(high):
    exact = high * (RANDOM.random((32, 1, 8)) < 0.3).astype(float)
    assert signal(exact, high / 255).lost_part() is None
    assert Signal("y", list(exact * 0), list(exact)).lost_part()


@pytest.mark.parametrize("glitches", [1, 6])
def test_a_few_huge_samples_do_not_hide_the_ruin_of_the_others(glitches):
    exact = RANDOM.normal(size=(32, 1, 4))
    exact[:glitches] *= 1000
    usual = Baseline.of(list(exact), is_trial=False)
    assert signal(exact, 8, usual).lost_part()
    assert signal(exact, 1 / 8, usual).lost_part() is None


def test_a_rare_event_among_scores_near_zero_raises_no_alarm():
    exact = RANDOM.random((64, 1, 1)) / 500
    exact[:2] = 0.95
    usual = Baseline.of(list(exact), is_trial=False)
    assert signal(exact, 1 / 255, usual).lost_part() is None
    assert Signal("y", list(exact * 0), list(exact), usual).lost_part()


@pytest.mark.parametrize(
    ("offsets", "is_trial", "is_lost"),
    [([0.1, -0.2], True, False), ([0.1, -0.2], False, True), ([100, -200], True, True)],
)
def test_only_an_untrained_networks_offsets_are_excused(offsets, is_trial, is_lost):
    exact = offsets * (1 + RANDOM.normal(size=(32, 1, 2)) / 1000)
    usual = Baseline.of(list(exact), is_trial=is_trial)
    assert bool(signal(exact, np.ptp(exact) / 255, usual).lost_part()) == is_lost


@pytest.mark.parametrize(("smallest", "is_lost"), [(1, False), (1e-3, True)])
def test_a_deep_untrained_network_may_be_noisy_but_not_have_dead_columns(smallest, is_lost):
    random, sizes = np.random.default_rng(0), np.repeat([1, smallest], 20)
    exact = sizes * (random.normal(size=40) + random.normal(size=(32, 1, 40)) / 4)
    actual = exact + random.normal(size=exact.shape) / 9
    found = Signal("", list(actual), list(exact), Baseline.of(list(exact), is_trial=True))
    assert bool(found.lost_part()) == is_lost
    assert Signal("", list(actual), list(exact)).lost_part()


def test_float_rounding_is_no_signal():
    def run(samples):
        return [((x - x.mean()).sum(keepdims=True),) for (x,) in samples]

    samples = [(x,) for x in RANDOM.normal(size=(32, 16)).astype(np.float32)]
    (usual,) = measure_baselines(samples, run(samples), run, is_trial=False)
    exact = np.stack([y for (y,) in run(samples)])
    assert signal(exact, 1e-4, usual).lost_part() is None
    assert signal(exact, 1e-4).lost_part()


@pytest.mark.parametrize(("wrong", "is_lost"), [(6, False), (60, True)])
def test_class_numbers_are_ruined_when_they_are_near_guesswork(wrong, is_lost):
    exact = RANDOM.integers(0, 10, (64, 1))
    actual = np.concatenate([9 - exact[:wrong], exact[wrong:]])
    assert bool(Signal("y", list(actual), list(exact)).lost_part()) == is_lost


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
