"""Faults of Arm's own passes, and the check that would catch one more."""

import numpy as np
import pytest
import torch
from torch import nn

from armsdk.errors import MiscompileError
from armsdk.lower import backend
from armsdk.lower.cross_check import far_fraction
from tests.lower.helpers import IMAGE, Function, lower_and_run, normal_samples, seeded

EXACT = np.random.default_rng(0).normal(size=200)
NOISE = np.random.default_rng(1).normal(size=(2, 200))


def lower_complement(folder):
    conv = seeded(lambda: nn.Conv2d(4, 4, 1))
    model = Function(lambda self, x: 1 - self.conv(x).sigmoid(), conv=conv)
    return lower_and_run(model, normal_samples(IMAGE), folder)


def test_transpose_survives_a_constant_first_operand(tmp_path):
    assert lower_complement(tmp_path).sqnr_db > 40


def test_transpose_that_arms_own_pass_loses_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "_PassManager", backend.ArmPassManager)
    with pytest.raises(MiscompileError, match="changed what the model computes"):
        lower_complement(tmp_path)


def test_transpose_inside_an_elementwise_region_survives(tmp_path):
    def forward(self, x):
        y = self.conv(x).tanh()
        return self.conv(torch.cat([y.permute(0, 3, 1, 2), y], 2))

    model = Function(forward, conv=seeded(lambda: nn.Conv2d(4, 4, 1)))
    assert lower_and_run(model, normal_samples((1, 4, 4, 4)), tmp_path).sqnr_db > 30


@pytest.mark.parametrize("precision", ["int8", "a16w8"])
def test_relu_survives_a_scale_with_negative_codes(precision, tmp_path):
    conv = seeded(lambda: nn.Conv2d(4, 4, 1))
    model = Function(lambda self, x: torch.cat([self.conv(x).relu(), x], 1), conv=conv)
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, precision=precision)
    assert outcome.actual[0][:, :, :4].min() == 0
    assert outcome.sqnr_db > 35


def test_16_bit_residual_needs_no_repair(tmp_path):
    def forward(self, x):
        y = self.first(x)
        return y + self.second(y)

    model = seeded(lambda: Function(forward, first=nn.Conv2d(4, 4, 3), second=nn.Conv2d(4, 4, 1)))
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, precision="a16w8")
    assert outcome.lowered.delegates[0].repairs == ()
    assert outcome.sqnr_db > 40


def test_shuffled_values_are_far():
    assert far_fraction(EXACT[::-1], EXACT, EXACT + 0.01 * NOISE[0]) > 0.8


def test_noise_of_a_sensitive_model_is_not_a_fault():
    assert far_fraction(EXACT + NOISE[0], EXACT, EXACT + NOISE[1]) == 0


def test_one_tie_that_flips_all_values_is_not_a_fault():
    assert far_fraction(np.zeros(200), np.ones(200), np.ones(200)) == 0
