"""Sound models whose rounding comes close to what the checks allow."""

import pytest
import torch

from tests.lower.helpers import Function, lower_and_run, normal_samples


@pytest.mark.parametrize("precision", ["int8", "a16w8"])
def test_a_minimum_that_is_finer_than_its_operands_raises_no_alarm(precision, tmp_path):
    # The operands reach about 6, and the result about 1.
    model = Function(lambda _, x: torch.minimum((x / 2).exp(), 1.13 * (x / -2).exp()))
    samples = normal_samples((1, 16, 32), count=4)
    assert lower_and_run(model, samples, tmp_path, precision=precision).sqnr_db > 30
