"""Masked attention, and what else is computed from constants alone."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import armsdk
from armsdk.lower.prepare import prepare_model
from armsdk.lower.rewrite.constants import fold_constants
from armsdk.lower.rewrite.masks import soften_masks
from tests.lower.helpers import U85, Function, exported, lower_and_run, normal_samples, seeded

SAMPLES = normal_samples((1, 8, 16), count=8)


def attend(masked):
    return lambda q, k, v: masked(q @ k.mT / 4).softmax(-1) @ v


def future():
    return torch.ones(8, 8).triu(1).bool()


CONSTANT_MASKS = {
    "is_causal": lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, scale=0.3),
    "attn_mask": lambda *qkv: F.scaled_dot_product_attention(*qkv, ~future()),
    "masked_fill": attend(lambda scores: scores.masked_fill(future(), -math.inf)),
    "added": attend(lambda scores: future() * -1e9 + torch.arange(8) / 4 + scores),
}


def attention(function):
    def forward(self, x):
        return function(self.q(x), self.k(x), self.v(x))

    return seeded(lambda: Function(forward, **{name: nn.Linear(16, 16) for name in "qkv"}))


def softened(model):
    module = prepare_model(exported(model, SAMPLES))
    fold_constants(module)
    soften_masks(module, SAMPLES, lambda node: "a16w8")
    return module


@pytest.mark.parametrize("name", CONSTANT_MASKS)
def test_softened_mask_keeps_the_float_result(name):
    model = attention(CONSTANT_MASKS[name])
    module = softened(model)
    weights = [module.get_parameter(node.target) for node in module.graph.find_nodes(op="get_attr")]
    assert min(weight.min() for weight in weights) > -30
    for (x,) in SAMPLES:
        torch.testing.assert_close(module(x)[0], model(x), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["is_causal", "masked_fill"])
def test_causal_attention_runs_on_a_u55(name, tmp_path):
    model = attention(CONSTANT_MASKS[name])
    assert lower_and_run(model, SAMPLES, tmp_path, require_npu=True).sqnr_db > 30


def test_analysis_does_not_take_a_mask_for_clipping(tmp_path):
    model = attention(CONSTANT_MASKS["masked_fill"])
    analysis = armsdk.analyze_model(model, inputs=SAMPLES, calibration=SAMPLES, build_dir=tmp_path)
    assert max(layer.clipped for layer in analysis.layers) < 0.01
    assert min(layer.own_sqnr_db for layer in analysis.layers) > 30


def test_mask_that_depends_on_the_input(tmp_path):
    def forward(self, x, keep):
        return (x @ x.mT / 16).masked_fill(~keep, -1e9).softmax(-1) @ x

    samples = [(x, torch.arange(8) <= length) for length, (x,) in enumerate(SAMPLES)]
    assert lower_and_run(Function(forward), samples, tmp_path, U85).sqnr_db > 30


def test_mask_that_hides_a_whole_row_is_left_alone():
    model = attention(attend(lambda scores: scores + torch.ones(8, 8).triu() * -1e9))
    torch.testing.assert_close(softened(model)(*SAMPLES[0])[0], model(*SAMPLES[0]))


def test_position_embedding_needs_no_cpu(tmp_path):
    model = seeded(
        lambda: Function(lambda self, x: x + self.table(torch.arange(8)), table=nn.Embedding(8, 16))
    )
    assert lower_and_run(model, SAMPLES, tmp_path, require_npu=True).sqnr_db > 35


def test_large_broadcast_is_not_stored():
    model = Function(lambda self, x: x.sum() * self.row.expand(1024, 128), row=torch.ones(128))
    assert sum(weight.numel() for weight in softened(model).parameters()) == 0
