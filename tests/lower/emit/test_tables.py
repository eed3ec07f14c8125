"""Functions that become tables, at the ends of their domains."""

import numpy as np
import pytest
import torch

from testkit.models import Elementwise
from tests.lower.helpers import U55, U85, lower_and_run, normal_samples


def errors(function, low, high, precision, folder):
    samples = [(torch.linspace(low, high, 101)[None],)] * 2
    outcome = lower_and_run(Elementwise(function), samples, folder, precision=precision)
    return np.abs(outcome.actual[0] - outcome.exact[0])[0, 0]


def test_an_input_that_rounds_out_of_the_domain_gets_the_nearest_value(tmp_path):
    # With a range of 5.5, 1 is 46.4 steps and rounds down.
    assert errors(torch.acosh, 1, 5.5, "int8", tmp_path)[0] == 0


@pytest.mark.parametrize("function", [torch.acos, torch.asin])
@pytest.mark.parametrize("end", [-1, 1])
def test_each_end_of_an_arc_function_has_a_code(function, end, tmp_path):
    output_step = np.pi / 255
    assert errors(function, end, 0, "int8", tmp_path)[0] <= output_step


@pytest.mark.parametrize("precision", ["int8", "a16w8"])
def test_a_table_of_zeros(precision, tmp_path):
    assert errors(torch.floor, 0, 0.25, precision, tmp_path).max() == 0


@pytest.mark.parametrize(
    ("function", "low", "board"),
    [(lambda x: (x + 1e-6).log(), 0, U55), (torch.reciprocal, -1000.5, U85)],
)
def test_a_jump_between_knots_does_not_overflow(function, low, board, tmp_path):
    samples = [(torch.linspace(low, 1000, 1001)[None],)] * 2
    model = Elementwise(function)
    outcome = lower_and_run(model, samples, tmp_path, board, precision="a16w8", tune=False)
    exact, actual = (x[0][0, 0, -300:] for x in (outcome.exact, outcome.actual))
    np.testing.assert_allclose(actual, exact, atol=np.abs(outcome.exact[0]).max() / 5000)


def test_the_reciprocal_of_a_softmax_keeps_all_its_bits(tmp_path):
    model = Elementwise(lambda x: x.softmax(-1))
    outcome = lower_and_run(model, normal_samples((4, 16)), tmp_path, precision="a16w8", tune=False)
    tables = [op.inputs[1].data for op in outcome.tosa_operators if op.kind == "TABLE"]
    assert max(table.max() for table in tables) == tables[-1].max() == 2**15 - 1
