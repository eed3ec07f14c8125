import numpy as np
import pytest
from torch import nn

import armsdk
from armsdk.program.lowered import Lowered
from armsdk.workflow.calibration_fit import unrepresentative
from armsdk.workflow.evidence import Evidence
from armsdk.workflow.tuned_precision import module_settings
from tests.lower.helpers import normal_samples, seeded


def one_sensitive_layer():
    """One channel of the first result is huge, and the next layer ignores it."""
    layers = (
        nn.Linear(16, 16),
        nn.Hardswish(),
        nn.Linear(16, 16),
        nn.Linear(16, 128),
        nn.Linear(128, 64),
    )
    model = nn.Sequential(*layers).requires_grad_(False).eval()
    model[0].weight[0] *= 60
    model[2].weight[:, 0] = 0
    return model


def test_auto_precision_widens_only_the_sensitive_layers_and_gives_their_price(tmp_path):
    samples, stages = normal_samples((8, 16), count=24), []
    report = armsdk.deploy_model(
        seeded(one_sensitive_layer),
        calibration=samples[:16],
        inputs=samples[16:],
        precision="auto",
        tune=True,
        min_sqnr=28,
        build_dir=tmp_path,
        progress=stages.append,
    )
    assert report.verdict == "pass"
    (note,) = (note for note in report.notes if note.startswith("--precision auto"))
    assert "int8 with 0=a16w8, 1=a16w8, 2=a16w8, which" in note
    assert "NPU cycles against" in note
    assert "of RAM against" in note
    assert any(stage.startswith("Tuning") for stage in stages)


@pytest.mark.parametrize(
    ("wide", "settings"),
    [
        ({"a.0", "a.1"}, {"a": "a16w8"}),
        ({"a.1", "b"}, {"a.1": "a16w8", "b": "a16w8", "b.c": "int8"}),
        ({"", "b", "b.c"}, {"": "a16w8", "a": "int8"}),
    ],
)
def test_a_mix_is_written_with_the_fewest_names(wide, settings):
    assert dict(module_settings(frozenset(wide), {"", "a.0", "a.1", "b", "b.c"})) == settings


NOISE = np.random.default_rng(0).standard_normal((32, 1, 50)).astype(np.float32)


@pytest.mark.parametrize(
    ("calibration", "inputs", "error", "sign"),
    [
        (NOISE[:16], NOISE[16:], 0.01, None),
        (NOISE[:16], NOISE[16:] * 255, 0.01, "lie outside their range"),
        (NOISE[:16] * 255, NOISE[16:], 0.01, "input_0 spans"),
        (NOISE[0] + NOISE[:16] / 1000, NOISE[16:], 0.01, "nearly all alike"),
        (NOISE[:16], NOISE[16:], 0.1, "the inputs give 20.0 dB"),
    ],
)
def test_unrepresentative_calibration_data_gets_a_warning(calibration, inputs, error, sign):
    lowered = Lowered(pte=b"", delegates=(), tuned_sqnr_db=40)
    samples, reference = ([(x,) for x in part] for part in (inputs, inputs * (1 + error)))
    evidence = Evidence(inputs=samples, exact=samples, reference=reference)
    warnings = unrepresentative([(x,) for x in calibration], lowered, evidence)
    assert [sign in warning for warning in warnings] == ([True] if sign else [])
