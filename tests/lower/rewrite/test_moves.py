"""What changes a working model's numbers moves to the NPU only under --require-npu."""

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
    "addmm": lambda m, x: torch.addmm(m.weight[:, 0], x[0], m.weight.T, beta=2, alpha=0.5),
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
def test_same_floats_and_only_on_request(name):
    model = network(MOVES[name])
    assert MOVED & set(operators(rewritten(model, SAMPLES, precision="a16w8")))
    module = rewritten(model, SAMPLES, precision="a16w8", require_npu=True)
    assert not MOVED & set(operators(module))
    assert_same_floats(module, model, SAMPLES[:2])


@pytest.mark.parametrize("axes", [1, 2])
def test_convolution_without_a_batch_axis(axes, tmp_path):
    layer = seeded(lambda: [nn.Conv1d(6, 4, 3), nn.Conv2d(2, 4, 3, padding="same")][axes - 1])
    model = Function(lambda m, x: m.layer(x[0] if axes == 1 else x), layer=layer)
    plain = lower_and_run(model, SAMPLES, tmp_path / "plain")
    assert "convolution" in plain.steps
    assert any("--require-npu would move" in note for note in plain.lowered.notes)
    assert lower_and_run(model, SAMPLES, tmp_path / "moved", require_npu=True).sqnr_db > 30


def test_product_that_the_npu_has_keeps_its_numbers():
    model = network(MOVES["times_weight"])
    assert operators(rewritten(model, SAMPLES, require_npu=True)) == ["matmul"]


@pytest.mark.parametrize(
    ("board", "precision"),
    [
        (U55, "a16w8"),
        pytest.param(U55, "int8", marks=pytest.mark.slow),
        pytest.param(U85, "int8", marks=pytest.mark.slow),
    ],
)
def test_on_the_npu_with_a_note(board, precision, tmp_path):
    names = ("rms_norm", "std", "rnn_cell", "times_weight")
    model = network(lambda m, x: [MOVES[name](m, x) for name in names])
    outcome = lower_and_run(model, SAMPLES, tmp_path, board, precision=precision, require_npu=True)
    assert outcome.sqnr_db > 30
    assert any("--require-npu moved aten::rms_norm in norm" in x for x in outcome.lowered.notes)
