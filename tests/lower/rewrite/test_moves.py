"""Operators without a quantized form, and products with a weight, run on the NPU."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.lower.helpers import U55, U85, Function, lower_and_run, normal_samples, seeded
from tests.lower.rewrite.helpers import assert_same_floats, operators, rewritten

SAMPLES = normal_samples((2, 6, 12), count=8)

MOVES = {
    "rms_norm": lambda m, x: m.norm(x),
    "rms_norm_of_two_axes": lambda m, x: F.rms_norm(x, (6, 12), eps=0.1),
    "std": lambda m, x: x.std(-1),
    "std_of_all": lambda m, x: x - x.std(False),
    "std_mean": lambda m, x: sum(torch.std_mean(x, (0, 1), correction=2, keepdim=True)),
    "rnn_cell": lambda m, x: m.rectified(x[0], m.cell(x[1])),
    "unfold": lambda m, x: x.unfold(1, 4, 2).sum(1) + x.unfold(-1, 4, 1)[:, 0, :1],
    "times_weight": lambda m, x: x @ m.weight.T,
    "weight_times": lambda m, x: m.weight @ x.mT,
    "times_vector": lambda m, x: x @ m.weight[0] + m.weight[1] @ x[0, 0],
    "einsum": lambda m, x: torch.einsum("...ti, oi -> o...t", x, m.weight),
    "einsum_weight_first": lambda m, x: torch.einsum("oi,bti->bot", m.weight, x),
    "mv": lambda m, x: m.weight.mv(x[0, 0]),
    "addmm": lambda m, x: torch.addmm(x[1, :, :5], x[0], m.weight.T, beta=2, alpha=0.5),
    "addmm_with_a_bias": lambda m, x: torch.addmm(
        m.weight[:, 0], x[0], m.weight.T, beta=2, alpha=3
    ),
}
MOVED = {
    "rms_norm",
    "std",
    "std_mean",
    "rnn_tanh_cell",
    "rnn_relu_cell",
    "matmul",
    "addmm",
    "einsum",
    "mv",
    "unfold",
}


def network(body):
    def make():
        norm = nn.RMSNorm(12)
        nn.init.normal_(norm.weight)
        cells = {"cell": nn.RNNCell(12, 8), "rectified": nn.RNNCell(12, 8, False, "relu")}
        return Function(body, norm=norm, weight=torch.randn(5, 12), **cells)

    return seeded(make)


@pytest.mark.parametrize("name", MOVES)
def test_same_floats(name):
    model = network(MOVES[name])
    module = rewritten(model, SAMPLES)
    assert not MOVED & set(operators(module))
    assert_same_floats(module, model, SAMPLES[:2])


@pytest.mark.parametrize("axes", [1, 2])
def test_convolution_without_a_batch_axis(axes, tmp_path):
    layer = seeded(lambda: [nn.Conv1d(6, 4, 3), nn.Conv2d(2, 4, 3, padding="same")][axes - 1])
    model = Function(lambda m, x: m.layer(x[0] if axes == 1 else x), layer=layer)
    assert lower_and_run(model, SAMPLES, tmp_path, require_npu=True, tune=False).sqnr_db > 30


@pytest.mark.parametrize("u55", [True, False])
@pytest.mark.parametrize("name", ["times_weight", "addmm_with_a_bias"])
def test_product_with_a_weight_is_one_linear_layer(name, u55):
    module = rewritten(network(MOVES[name]), SAMPLES, u55)
    assert [x for x in operators(module) if x != "select"] == ["linear"]


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x: torch.einsum("ii,oi->o", x[0, :, :6], m.weight[:, :6]),
        lambda m, x: torch.einsum("bti,oi->bto", x[..., :1], m.weight),
    ],
)
def test_einsum_of_a_diagonal_or_with_broadcasting_is_left(body):
    assert_same_floats(rewritten(network(body), SAMPLES), network(body), SAMPLES[:1])


def test_require_npu_changes_no_byte(tmp_path):
    model = network(lambda m, x: (m.norm(x).std(-1) * 99).byte())
    plain, required = (
        lower_and_run(model, SAMPLES, tmp_path / str(on), require_npu=on, tune=False)
        for on in (False, True)
    )
    assert plain.lowered.pte == required.lowered.pte


@pytest.mark.parametrize(
    ("board", "precision"),
    [
        (U55, "a16w8"),
        pytest.param(U55, "int8", marks=pytest.mark.slow),
        pytest.param(U85, "int8", marks=pytest.mark.slow),
    ],
)
def test_on_the_npu(board, precision, tmp_path):
    names = ("rms_norm", "std", "rnn_cell", "times_weight")
    model = network(lambda m, x: [MOVES[name](m, x) for name in names])
    options = {"precision": precision, "require_npu": True, "tune": False}
    assert lower_and_run(model, SAMPLES, tmp_path, board, **options).sqnr_db > 30
