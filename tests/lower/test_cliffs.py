"""Layers past a limit of the NPU stay on it, and long graphs stay short or are refused."""

import sys

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from armsdk.errors import InputError
from armsdk.lower.rewrite import rewrite_for_npu
from armsdk.model import operator_count
from armsdk.model.export import export_module
from armsdk.reference import tosa
from armsdk.tosa import read_graph
from tests.lower.helpers import U55, U85, Function, exported, lower_and_run, normal_samples, seeded


def zeroed(m, x):
    y = m.a(x)
    y[:, :2, 1:3] = 0
    y[..., 1::2] = y[..., ::2].relu()
    y[:, -1] = y[:, 0]
    return m.b(y)


def pooled(pool):
    return nn.Sequential(nn.Conv2d(1, 2, 1), pool)


CASES = {
    "wide_linear": (lambda: nn.Linear(65537, 2), (1, 65537), U85),
    "wide_convolution": (lambda: nn.Conv2d(2, 2, (1, 300)), (1, 2, 2, 310), U55),
    "large_maximum": (lambda: pooled(nn.MaxPool2d((4, 300))), (1, 1, 32, 300), U55),
    "large_average": (lambda: pooled(nn.AvgPool2d((2, 300))), (1, 1, 32, 300), U85),
    "assignment": (
        lambda: Function(zeroed, a=nn.Conv2d(3, 4, 1), b=nn.Conv2d(4, 4, 1)),
        (1, 3, 6, 6),
        U55,
    ),
    "mask": (
        lambda: Function(lambda m, x: m.a(x).argmax(1).to(torch.uint8), a=nn.Conv2d(3, 5, 1)),
        (1, 3, 24, 24),
        U85,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_stays_on_the_npu(name, tmp_path):
    make, shape, board = CASES[name]
    outcome = lower_and_run(seeded(make), normal_samples(shape), tmp_path, board)
    assert (len(outcome.lowered.delegates), outcome.lowered.cpu_operators) == (1, ())


def grouped(m, x, state):
    (left, first), (right, second) = m.a(x[..., :3], state[:2]), m.b(x[..., 3:], state[2:])
    return torch.cat([left, right], 2), first, second


@pytest.mark.parametrize("batch_first", [False, True])
def test_twin_recurrent_layers_and_their_directions_run_as_one(batch_first):
    def layer():
        return nn.GRU(3, 4, batch_first=batch_first, bidirectional=True)

    model = seeded(lambda: Function(lambda m, x, h: grouped(m, x.tanh(), h), a=layer(), b=layer()))
    samples = normal_samples((2, 5, 6) if batch_first else (5, 2, 6), (4, 2, 4))
    module = exported(model, samples).module(check_guards=False)
    rewrite_for_npu(module, u55=False)
    assert [node.target for node in module.graph.nodes].count(torch.ops.aten.sigmoid.default) == 5
    torch.testing.assert_close(module(*samples[1]), model(*samples[1]))


@pytest.mark.parametrize("objective", ["speed", "size"])
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize("options", [{}, {"batch_first": True, "bias": False}])
def test_the_gates_of_a_step_share_one_table(kind, options, objective):
    def forward(m, x, h):
        return m.layer(x, h if kind is nn.GRU else (h, -h))

    model = seeded(lambda: Function(forward, layer=kind(6, 5, **options)))
    samples = normal_samples((2, 7, 6) if options else (7, 2, 6), (1, 2, 5))
    module = exported(model, samples).module(check_guards=False)
    rewrite_for_npu(module, False, objective)
    assert [node.target for node in module.graph.nodes].count(torch.ops.aten.sigmoid.default) == 7
    torch.testing.assert_close(module(*samples[1]), model(*samples[1]))


def test_the_reference_gives_the_same_in_pieces(tmp_path, monkeypatch):
    model = seeded(lambda: Function(lambda m, x: m.a(x)[0], a=nn.GRU(4, 4)))
    monkeypatch.setattr(tosa, "_MOST_OPERATORS", 0)
    monkeypatch.setattr(tosa, "_PIECE_OPERATORS", 3)
    outcome = lower_and_run(model, normal_samples((2, 1, 4)), tmp_path, U85, precision="a16w8")
    assert outcome.sqnr_db > 35


@pytest.mark.slow
def test_a_residual_stream_may_be_deeper_than_pythons_stack(tmp_path):
    def forward(m, x):
        for _ in range(400):
            x = x + m.conv(x) / 64
        return x

    model = seeded(lambda: Function(forward, conv=nn.Conv2d(4, 4, 1)))
    limit, samples = sys.getrecursionlimit(), normal_samples((1, 4, 2, 3))
    options = {"precision": "a16w8", "tune": False, "inputs": samples, "build_dir": tmp_path}
    graph = read_graph(armsdk.lower_to_tosa(model, "int", calibration=samples, **options))
    assert [operator.kind for operator in graph.operators].count("CONV2D") == 400
    assert sys.getrecursionlimit() == limit


def test_too_many_steps_are_refused_before_they_are_unrolled(monkeypatch):
    monkeypatch.setattr(operator_count, "MAX_OPERATORS", 100)
    with pytest.raises(InputError, match="operators, the limit"):
        operator_count.refuse_if_too_long(exported(nn.GRU(1, 1), [(torch.zeros(6, 1, 1),)]))


def test_a_long_sequence_is_refused_before_it_is_exported():
    layer = nn.LSTM(1, 1, batch_first=True)
    with pytest.raises(InputError, match=r"^With its loops"):
        export_module(layer, (np.zeros((1, 2000, 1), np.float32),))
    assert not layer._forward_pre_hooks
