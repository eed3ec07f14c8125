import numpy as np
import pytest

from armsdk.program.plan import Buffer, Port, Program, Quantization, Tensor
from armsdk.workflow.judge.accuracy_limits import AccuracyLimits
from armsdk.workflow.judge.evidence import Evidence
from armsdk.workflow.judge.verdict import Judge
from armsdk.workflow.request import Limits

PORT = Port(Tensor(Buffer(0, 2), np.dtype(np.int8), (2,), (0,)), Quantization(0.5, 0, -128, 127))
PROGRAM = Program((PORT,), (PORT,), (), None, None)


def samples(*last_values):
    return [(np.float32([10, value]),) for value in last_values]


def judge(actual, max_steps=1, limits=None, **known):
    evidence = Evidence(inputs=actual, **known)
    return Judge(PROGRAM, max_steps, AccuracyLimits(limits or Limits())).judge(
        actual, evidence, lambda _: ("device", "why")
    )


@pytest.mark.parametrize(
    ("known", "verdict", "blame", "steps"),
    [
        ({"reference": samples(1, 1)}, "pass", None, 0),
        ({"reference": samples(1, 1.5)}, "pass", None, 1),
        ({"reference": samples(1, 2)}, "fail", "device", 2),
        ({"expected": samples(2, 1)}, "fail", "device", 2),
        ({"reference": samples(1, 1), "expected": samples(1, 3)}, "fail", "quantization", 4),
        ({"reference": samples(1, 3), "expected": samples(1, 1)}, "fail", "device", 4),
        ({"exact": samples(1, 1)}, "unverified", None, None),
        ({}, "unverified", None, None),
    ],
)
def test_only_a_comparison_within_the_tolerance_passes(known, verdict, blame, steps):
    found = judge(samples(1, 1), **known)
    assert (found.verdict, found.blame, found.outputs[0].max_steps) == (verdict, blame, steps)


def test_the_tolerance_can_be_zero():
    assert judge(samples(1), max_steps=0, reference=samples(1.5)).verdict == "fail"


@pytest.mark.parametrize(("exact", "verdict"), [(1.1, "pass"), (3, "fail"), (np.inf, "pass")])
def test_min_sqnr_blames_quantization(exact, verdict):
    found = judge(samples(1), limits=Limits(30), reference=samples(1), exact=samples(exact))
    assert (found.verdict, found.blame) == (verdict, None if verdict == "pass" else "quantization")
    assert any("NaN or infinity" in x for x in found.findings.warnings) == (exact == np.inf)


def test_a_limit_is_missed_if_float_gives_no_number_at_all():
    unknown = [(np.float32([np.nan, np.inf]),)]
    found = judge(samples(1), limits=Limits(30), reference=samples(1), exact=unknown)
    assert found.verdict == "fail"


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        (Limits(), "fail"),
        (Limits(allow=("loss",)), "pass"),
        (Limits(min_sqnr=-10), "pass"),
        (Limits(min_channel_sqnr=-10), "pass"),
        (Limits(min_sqnr=30, allow=("loss",)), "fail"),
    ],
)
def test_a_ruined_output_fails_unless_the_user_accepts_it(limits, verdict):
    actual = samples(*[1] * 16)
    found = judge(actual, limits=limits, reference=actual, exact=samples(*range(0, 64, 4)))
    assert found.verdict == verdict
    assert "ruined output_0" in found.findings.lost_signal[0]


def test_a_limit_on_the_whole_does_not_excuse_a_ruined_part():
    exact = [(np.float32([n * 100, n / 10]),) for n in range(16)]
    actual = [(x * np.float32([1, 0]),) for (x,) in exact]
    found = judge(actual, limits=Limits(min_sqnr=30), reference=actual, exact=exact)
    assert found.verdict == "fail"
    assert "ruined output_0[1]" in found.reasons[0]


@pytest.mark.parametrize(
    ("count", "lost", "limits", "verdict"),
    [
        (100, 10, Limits(), "pass"),
        (100, 11, Limits(), "fail"),
        (100, 11, Limits(allow=("loss",)), "pass"),
        (100, 11, Limits(max_top1_drop=20), "pass"),
        (100, 3, Limits(max_top1_drop=2, allow=("loss",)), "fail"),
        (4, 1, Limits(), "pass"),
        (4, 1, Limits(max_top1_drop=10), "fail"),
    ],
)
def test_top1_may_fall_ten_points_or_what_the_user_says(count, lost, limits, verdict):
    exact = samples(*[10.1] * lost, *range(11, 11 + count - lost))
    actual = samples(*[9.9] * lost) + exact[lost:]
    found = judge(actual, limits=limits, reference=actual, exact=exact, classes=np.ones(count))
    assert found.verdict == verdict
    assert all("top-1" in reason for reason in found.reasons)
