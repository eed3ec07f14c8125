import pytest
import torch

from tests.lower.helpers import Function, normal_samples
from tests.lower.rewrite.helpers import assert_same_floats, operators, quantized, rewritten, sqnr_of

SAMPLES = [(x * 10,) for (x,) in normal_samples((1, 64))]
FORMS = {
    "sigmoid": lambda m, x: 1 / (1 + torch.exp(-x)),
    "falling": lambda m, x: torch.ones(1) / (torch.ones(64) + x.exp()),
    "ratio": lambda m, x: (lambda power: power / (power + 1))(x.exp()),
    "swish": lambda m, x: x / (1 + torch.exp(-x)),
    "softplus": lambda m, x: torch.log(1 + x.exp()),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_written_out_function_keeps_its_signal(name):
    model = Function(FORMS[name])
    assert_same_floats(rewritten(model, SAMPLES), model, SAMPLES)
    assert sqnr_of(quantized(model, SAMPLES, precision="int8", tune=False), model, SAMPLES) > 28


@pytest.mark.parametrize("term", [lambda x: 2, lambda x: x.abs()])
def test_another_sum_stays(term):
    model = Function(lambda m, x: 1 / (x.exp() + term(x)))
    assert "sigmoid" not in operators(rewritten(model, SAMPLES))
