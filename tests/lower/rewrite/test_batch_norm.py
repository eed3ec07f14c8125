"""A batch norm folds only where nothing else sees the change."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.lower.helpers import IMAGE, U85, Function, lower_and_run, normal_samples, seeded
from tests.lower.rewrite.helpers import assert_same_floats, operators, quantized, rewritten, sqnr_of

SAMPLES = normal_samples(IMAGE, count=8)


def norm(kind=nn.BatchNorm2d, channels=4, **arguments):
    """With statistics that look trained."""
    layer = kind(channels, **arguments).requires_grad_(False)
    if layer.track_running_stats:
        layer.running_mean.normal_(0, 0.3)
        layer.running_var.uniform_(0.2, 1.5)
    if layer.affine:
        layer.weight.uniform_(0.5, 2)
        layer.bias.normal_(0, 0.4)
    return layer


def network(body):
    def make():
        return Function(
            body,
            conv=nn.Conv2d(4, 4, 3, padding=1, bias=False),
            last=nn.Conv2d(4, 4, 1),
            grouped=nn.ConvTranspose2d(4, 6, 4, 2, 1, groups=2),
            depthwise=nn.ConvTranspose2d(4, 4, 3, 2, groups=4, bias=False),
            linear=nn.Linear(6, 4),
            signal=nn.Conv1d(4, 4, 3),
            a=norm(),
            b=norm(),
            six=norm(channels=6),
            flat=norm(nn.BatchNorm1d),
            plain=norm(nn.BatchNorm1d, affine=False),
            own=norm(track_running_stats=False),
        )

    return seeded(make).eval()


def pre_activation(m, x):
    x = m.conv(x)
    x = x + m.last(m.a(x).relu())
    return x + m.last(m.b(x).relu())


def computed_gain(m, x):
    return F.batch_norm(m.conv(x), m.a.running_mean, m.a.running_var, x[0, :, 0, 0].tanh())


def rows_read_before_their_norm(m, x):
    rows = m.linear(x[0, 0])
    return rows + m.flat(rows)


def after_a_write(m, x):
    """Removing the write gives the norms another spelling."""
    y = m.conv(x)
    y[:, :1] = 0.5
    return pre_activation(m, m.a(m.last(y)))


FOLDED = {
    "a_norm_for_each_call": lambda m, x: (m.a(m.conv(x)), m.b(m.conv(F.max_pool2d(x, 2)))),
    "pair_called_twice": lambda m, x: m.a(m.conv(m.a(m.conv(x)).relu())),
    "one_call_without_norm": lambda m, x: m.conv(m.a(m.conv(x))),
    "two_norms_in_a_row": lambda m, x: m.b(m.a(m.conv(x))),
    "weight_read_elsewhere": lambda m, x: m.a(m.conv(x)) + F.conv2d(x, m.conv.weight, padding=1),
    "grouped_transposed": lambda m, x: m.six(m.grouped(x)).relu(),
    "depthwise_transposed": lambda m, x: m.a(m.depthwise(x)),
    "shared_linear": lambda m, x: m.flat(m.linear(x[0, 0])) + m.plain(m.linear(x[0, 1])),
}
KEPT = {
    "pre_activation": pre_activation,
    "two_norms_of_one_output": lambda m, x: m.a(y := m.conv(x)) * m.b(y),
    "output_is_returned": lambda m, x: (y := m.conv(x), m.a(y)),
    "rows_read_before_their_norm": rows_read_before_their_norm,
    "unbatched": lambda m, x: m.flat(m.signal(x[0, :, 0]).t().t()) + m.flat(m.signal(x[0, :, 1])),
    "own_statistics": lambda m, x: m.own(m.conv(torch.cat([x, x.tanh()]))),
    "computed_gain": computed_gain,
    "after_a_write": after_a_write,
    "own_statistics_after_a_write": lambda m, x: m.own(after_a_write(m, x).repeat(2, 1, 1, 1)),
}
CASES = FOLDED | KEPT


@pytest.mark.parametrize("name", CASES)
def test_same_floats_without_a_norm(name):
    model = network(CASES[name])
    module = rewritten(model, SAMPLES)
    assert not [operator for operator in operators(module) if "batch_norm" in operator]
    assert_same_floats(module, model, SAMPLES[:2])


def test_folding_adds_no_operator_and_a_pair_called_twice_shares_its_weights():
    module = rewritten(network(FOLDED["pair_called_twice"]), SAMPLES)
    assert operators(module) == ["conv2d", "relu", "conv2d"]
    assert len(module.graph.find_nodes(op="get_attr")) == 2


def test_folded_norm_can_still_be_named():
    model = network(lambda m, x: m.a(m.conv(x)))
    module = quantized(model, SAMPLES, module_precision=(("a", "a16w8"),))
    assert sqnr_of(module, model, SAMPLES) > 30


def test_variances_far_apart():
    model = network(lambda m, x: m.a(x))
    model.a.running_var.copy_(torch.tensor([0.002, 0.01, 1, 4]))
    assert sqnr_of(quantized(model, SAMPLES), model, SAMPLES) > 28


@pytest.mark.parametrize("name", ["flat", "own"])
def test_norm_after_state_runs_on_the_npu(name, tmp_path):
    def forward(m, x):
        window = torch.cat([m.past[..., 1:], x], -1)
        m.past.copy_(window)
        return m.signal(m.flat(window) if name == "flat" else m.own(window[:, :, None])[:, :, 0])

    model = network(forward)
    model.register_buffer("past", seeded(lambda: torch.randn(1, 4, 8)))
    samples = normal_samples((1, 4, 1), count=12)
    assert lower_and_run(model, samples, tmp_path, require_npu=True, tune=False).sqnr_db > 30


def test_pre_activation_block_runs_on_the_npu(tmp_path):
    assert lower_and_run(network(pre_activation), SAMPLES, tmp_path, require_npu=True).sqnr_db > 30


@pytest.mark.slow
@pytest.mark.parametrize("name", ["grouped_transposed", "rows_read_before_their_norm", "unbatched"])
def test_runs_on_the_npu_at_16_bits(name, tmp_path):
    model = network(CASES[name])
    outcome = lower_and_run(model, SAMPLES, tmp_path, U85, precision="a16w8", require_npu=True)
    assert outcome.sqnr_db > 35
