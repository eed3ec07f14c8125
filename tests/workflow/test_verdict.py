import numpy as np
import pytest

from armsdk.program.plan import Buffer, Port, Program, Quantization, Tensor
from armsdk.workflow.accuracy_limits import AccuracyLimits
from armsdk.workflow.evidence import Evidence
from armsdk.workflow.verdict import Judge

PORT = Port(Tensor(Buffer(0, 2), np.dtype(np.int8), (2,), (0,)), Quantization(0.5, 0, -128, 127))
PROGRAM = Program((PORT,), (PORT,), (), None, None)


def samples(*last_values):
    return [(np.float32([10, value]),) for value in last_values]


def judge(actual, max_steps=1, min_sqnr=None, **known):
    evidence = Evidence(inputs=actual, **known)
    return Judge(PROGRAM, max_steps, AccuracyLimits(min_sqnr)).judge(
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


@pytest.mark.parametrize(("exact", "verdict"), [(1.1, "pass"), (3, "fail"), (np.inf, "fail")])
def test_min_sqnr_blames_quantization(exact, verdict):
    found = judge(samples(1), min_sqnr=30, reference=samples(1), exact=samples(exact))
    assert (found.verdict, found.blame) == (verdict, None if verdict == "pass" else "quantization")


def test_a_ruined_output_passes_only_with_a_warning():
    found = judge(samples(1), reference=samples(1), exact=samples(30))
    assert found.verdict == "pass"
    assert "ruined" in found.findings.lost_signal[0]
