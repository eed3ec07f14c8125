"""Masks and padding that depend on an input, or reach their softmax by way of arithmetic."""

import math
from itertools import cycle

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from armsdk.lower.graph.listing import Listing
from tests.lower.helpers import U55, U85, Function, lower_and_run, normal_samples, seeded
from tests.lower.rewrite.helpers import assert_same_floats, quantized, rewritten, sqnr_of

LEAST = torch.finfo(torch.float32).min
SAMPLES = [
    (2 * x, (torch.arange(8) <= length)[None])
    for length, (x,) in enumerate(normal_samples((1, 8, 16), count=8))
]
FUTURE = torch.ones(8, 8).triu(1).bool()
TARGETS = [(U55, "int8"), (U85, "int8"), (U85, "a16w8"), (U55, "a16w8")]

sdpa = F.scaled_dot_product_attention


def added(bias):
    return lambda q, k, v, keep: (q @ k.mT / 4 + bias(keep[:, None])).softmax(-1) @ v


def inverted_and_filled(keep):
    inverted = 1 - keep.float()
    return inverted.masked_fill(inverted.bool(), LEAST)


def floored(q, k, v, keep):
    scores = q @ k.mT + (1 - keep.float()) * LEAST
    return torch.max(scores, torch.tensor(LEAST)).softmax(-1) @ v


def in_two_layers(q, k, v, keep):
    bias = torch.where(keep, 0.0, LEAST)
    return sdpa(sdpa(q, k, v, bias), k, v, bias)


MASKS = {
    "boolean": lambda q, k, v, keep: sdpa(q, k, v, keep[:, None]),
    "boolean_with_empty_rows": lambda q, k, v, keep: sdpa(q, k, v, keep[..., None] & keep),
    "boolean_and_causal": lambda q, k, v, keep: sdpa(q, k, v, keep & ~FUTURE, scale=0.1),
    "two_layers": in_two_layers,
    "times_minimum": added(lambda keep: (1 - keep.float()) * LEAST),
    "times_ten_thousand": added(lambda keep: (1 - keep.long()) * -10000.0),
    "times_positive": added(lambda keep: (keep.float() - 1) * 1e9),
    "where": added(lambda keep: torch.where(keep, 0.0, -math.inf)),
    "logarithm": added(lambda keep: keep.float().log()),
    "inverted_and_filled": added(inverted_and_filled),
    "with_a_constant_mask": added(lambda keep: ~keep * LEAST + FUTURE * LEAST),
    "empty_rows": added(lambda keep: ~(keep.mT & keep) * LEAST),
    "floored": floored,
    "scaled_afterwards": lambda q, k, v, keep: (
        ((q @ k.mT).masked_fill(~keep, -math.inf) / 4).softmax(-1) @ v
    ),
    "pooled_over_time": lambda q, k, v, keep: (
        q[..., :1].masked_fill(~keep[..., None], -1e9).softmax(1) * v
    ).sum(1),
    "masked_maximum": lambda q, k, v, keep: v.masked_fill(~keep[..., None], -math.inf).amax(1),
    "masked_minimum": lambda q, k, v, keep: (v + ~keep[..., None] * 1e9).amin(1),
    "gate": lambda q, k, v, keep: q.masked_fill(~keep[..., None], -math.inf).sigmoid() * v,
    "padding": lambda q, k, v, keep: F.max_pool1d(F.pad(v, (1, 2), value=-math.inf), 3, 2),
}


def network(function):
    def forward(self, x, mask):
        return function(self.q(x), self.k(x), self.v(x), mask)

    return seeded(lambda: Function(forward, **{name: nn.Linear(16, 16) for name in "qkv"}))


def largest_value(module, samples):
    listing = Listing.of(module)
    values = [listing.values(sample)[call.name] for sample in samples for call in listing.calls]
    return max(x.abs().max() for x in values if torch.is_tensor(x) and x.is_floating_point())


@pytest.mark.parametrize("name", MASKS)
def test_same_floats_in_a_small_range(name):
    model = network(MASKS[name])
    module = rewritten(model, SAMPLES, precision="a16w8")
    assert_same_floats(module, model, SAMPLES)
    assert name == "logarithm" or largest_value(module, SAMPLES) < 400


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), list(zip(MASKS, cycle(TARGETS))))
def test_lowered(name, target, tmp_path):
    board, precision = target
    outcome = lower_and_run(network(MASKS[name]), SAMPLES, tmp_path, board, precision=precision)
    assert outcome.sqnr_db > 24


def test_mask_costs_no_accuracy():
    masked, plain = network(MASKS["boolean"]), network(lambda q, k, v, keep: sdpa(q, k, v))
    with_mask, without = (sqnr_of(quantized(x, SAMPLES), x, SAMPLES) for x in (masked, plain))
    assert with_mask > without - 1


@pytest.mark.parametrize("depth", [-math.inf, pytest.param(LEAST, marks=pytest.mark.slow)])
def test_additive_mask_as_an_input(depth, tmp_path):
    samples = [(x, torch.where(keep, 0.0, depth)) for x, keep in SAMPLES]
    assert lower_and_run(network(sdpa), samples, tmp_path, require_npu=True).sqnr_db > 28


@pytest.mark.slow
def test_multihead_attention_with_a_padding_mask():
    def forward(self, x, keep):
        return self.attention(x, x, x, key_padding_mask=~keep, attn_mask=FUTURE)[0]

    model = seeded(
        lambda: Function(forward, attention=nn.MultiheadAttention(16, 2, batch_first=True))
    )
    assert sqnr_of(quantized(model.eval(), SAMPLES), model, SAMPLES) > 28


@pytest.mark.parametrize("depth", [-math.inf, -1e4])
def test_masked_logits_keep_their_values_and_their_mask(depth, tmp_path):
    model = network(lambda q, k, v, keep: v[..., 0].masked_fill(~keep, depth))
    outcome = lower_and_run(model, SAMPLES, tmp_path)
    torch.testing.assert_close(outcome.actual[0], outcome.exact[0], atol=0.1, rtol=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v, keep: (q * 1e4).softmax(-1),
        lambda q, k, v, keep: q.clamp(-65504, 65504).softmax(-1),
        lambda q, k, v, keep: v + keep[..., None] * 32768.0,
    ],
    ids=["scale", "clamp", "data"],
)
def test_large_number_that_is_no_mask_stays(function):
    model = network(function)
    module = rewritten(model, SAMPLES)
    for x, keep in SAMPLES:
        assert torch.equal(module(1e5 * x, keep)[0], model(1e5 * x, keep))
