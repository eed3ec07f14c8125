"""Float operators on the CPU round in their own order, which is no fault."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.lower.helpers import Function, lower_and_run, normal_samples

HIDDEN = torch.arange(48).view(3, 16) % 3 == 1
PEAK = torch.zeros(40_000).index_fill(0, torch.tensor(0), 17)


def hidden(x, depth=-math.inf):
    return x.masked_fill(HIDDEN, depth)


def centred(x):
    return x - x.mean(-1, keepdim=True)


CASES = {
    "infinite_mask": (lambda x: hidden(x).softmax(-1), (3, 16)),
    "masked_logarithms": (lambda x: hidden(x * 40).log_softmax(-1), (3, 16)),
    "least_float_as_mask": (lambda x: hidden(x, torch.finfo().min).log_softmax(-1), (3, 16)),
    "row_of_nan": (lambda x: x.masked_fill(HIDDEN[:, :1], -math.inf).softmax(-1), (3, 16)),
    "confident": (lambda x: (x * 100).softmax(-1)[:, :1], (1, 4)),
    "confident_logarithm": (lambda x: (x * 12).log_softmax(-1).amax(-1), (1, 4)),
    "huge_offset": (lambda x: F.layer_norm(x.mul(8).round() + 1e6, (64,)), (2, 64)),
    "huge_offset_in_groups": (lambda x: F.group_norm(x.mul(8).round() + 1e5, 2), (1, 4, 64)),
    "outlier_first": (lambda x: F.layer_norm(x + PEAK[:4000] * 1e3, (4000,))[:, 1:], (1, 4000)),
    "constant_row": (lambda x: F.layer_norm(x[:, :1].expand(2, 50) * 1e3, (50,)), (2, 4)),
    "long_tail": (lambda x: (x / 100 + PEAK[:16_000]).softmax(-1), (1, 16_000)),
    "longer_tail": (lambda x: (x / 100 + PEAK).softmax(-1), (1, 40_000)),
    "long_sum": (lambda x: (x * 0 + 0.3) @ (x.T * 1e-6 + 0.7), (1, 4000)),
    "longer_sum": (lambda x: (x * 0 + 0.3) @ (x.T * 1e-6 + 0.7), (1, 70_000)),
    "sum_that_cancels": (lambda x: centred(x) @ (x.T * 0 + 1), (1, 512)),
    "attention": (lambda x: F.scaled_dot_product_attention(x * 9, x * 9, x), (1, 2, 24, 64)),
}


def rounded(x):
    """A model that comes quantized leaves all else to the CPU, in float."""
    grid, operators = (2**-12, 0, -32767, 32767, torch.int16), torch.ops.quantized_decomposed
    return operators.dequantize_per_tensor(operators.quantize_per_tensor(x, *grid), *grid)


@pytest.mark.parametrize("fast", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_no_alarm_and_the_right_result(name, fast, tmp_path):
    function, shape = CASES[name]
    model, samples = Function(lambda _, x: function(rounded(x))), normal_samples(shape)
    outcome = lower_and_run(model, samples, tmp_path, fast_kernels=fast, tune=False)
    exact = np.stack([function(rounded(x).double()).numpy() for (x,) in samples])
    peak = np.abs(exact[np.abs(exact) < 1e30]).max()
    np.testing.assert_allclose(outcome.actual[0], exact, rtol=0, atol=2**-12 * max(peak, 1))
    assert any(call.fast for call in outcome.program.kernels) == (fast and "longer" not in name)


def test_a_long_softmax_on_the_npu_raises_no_alarm(tmp_path):
    model = Function(lambda _, x: CASES["long_tail"][0](x))
    lower_and_run(model, normal_samples((1, 16_000)), tmp_path, tune=False)
