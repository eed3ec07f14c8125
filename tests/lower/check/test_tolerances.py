"""Sound models whose rounding comes close to what the checks allow."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.lower.helpers import U85, Function, lower_and_run, normal_samples, seeded


@pytest.mark.parametrize("precision", ["int8", "a16w8"])
def test_a_minimum_that_is_finer_than_its_operands_raises_no_alarm(precision, tmp_path):
    # The operands reach about 6, and the result about 1.
    model = Function(lambda _, x: torch.minimum((x / 2).exp(), 1.13 * (x / -2).exp()))
    samples = normal_samples((1, 16, 32), count=4)
    assert lower_and_run(model, samples, tmp_path, precision=precision).sqnr_db > 30


def holds(model, samples, folder, **options):
    """`lower_and_run` asserts that no link is broken, and that the reference has a result."""
    return lower_and_run(model, samples, folder, **{"precision": "a16w8", "tune": False} | options)


def test_confident_sigmoids_raise_no_alarm(tmp_path):
    layers = seeded(lambda: {name: nn.Linear(16, 1) for name in "ab"})
    model = Function(lambda m, x: (m.a(x * 30).sigmoid(), m.b(x * 30).sigmoid() * 3), **layers)
    assert holds(model, normal_samples((1, 16), count=24), tmp_path).sqnr_db > 35


CANCELLING = {
    "sum": lambda _, x: (x - x.mean(1, True)).sum(1),
    "difference": lambda _, x: x * 0.3 + x * 0.7 - x,
    "small_difference": lambda _, x: x * 1.0001 - x,
    "layer": lambda m, x: F.linear(x - x.mean(1, True), m.ones),
    "product": lambda m, x: (x - x.mean(1, True)) @ (x.T * 0 + 1),
}


@pytest.mark.parametrize("precision", [pytest.param("int8", marks=pytest.mark.slow), "a16w8"])
@pytest.mark.parametrize("name", CANCELLING)
def test_terms_that_cancel_raise_no_alarm(name, precision, tmp_path):
    model = Function(CANCELLING[name], ones=torch.ones(2, 256))
    samples = [(x * 1000,) for (x,) in normal_samples((1, 256))]
    holds(model, samples, tmp_path, precision=precision, board=U85)


def test_an_output_that_is_zero_raises_no_alarm(tmp_path):
    holds(Function(CANCELLING["sum"]), normal_samples((1, 16), count=32), tmp_path)


def test_quiet_frames_whose_tensors_look_alike_raise_no_alarm(tmp_path):
    """Their squares and the sum of those are all within a step of zero, and its root is not."""

    def forward(m, x, y):
        return m.layer((x**2 + y**2) ** 0.5)

    model = seeded(lambda: Function(forward, layer=nn.Linear(32, 8)))
    gains = [1, *torch.linspace(0.004, 0.012, 11)]
    noises = normal_samples((1, 32), (1, 32), count=len(gains))
    holds(model, [(x * k, y * k) for (x, y), k in zip(noises, gains, strict=True)], tmp_path)
