"""Each stage and each fault once. `python -m benchmarks.planted_faults` tries all pairs."""

import pytest

from testkit.planted_faults.models import subject
from testkit.planted_faults.trials import run_trial


@pytest.mark.parametrize(
    ("stage", "fault", "model"),
    [
        ("export", "transposed_weights", "residual"),
        ("rewrite", "zero_channel", "residual"),
        ("quantizer", "wrong_scale", "residual"),
        ("tosa", "drop_bias", "classifier"),
        ("tosa", "wrong_padding", "residual"),
    ],
)
def test_a_fault_is_blamed_on_its_stage_and_layer(stage, fault, model, tmp_path):
    found = run_trial(stage, fault, subject(model), tmp_path)
    assert (found.blame, found.layer) == (stage, "target")
    assert stage == "export" or found.source.startswith("models.py:")


@pytest.mark.parametrize(
    ("stage", "fault", "model"),
    [
        ("tosa", "stale_state", "streaming"),
        ("compiler", "negate", "residual"),
        ("device", "wrong_padding", "residual"),
    ],
)
def test_a_fault_is_blamed_on_its_stage(stage, fault, model, tmp_path):
    assert run_trial(stage, fault, subject(model), tmp_path).blame == stage
