import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.lower.helpers import Function, normal_samples, seeded
from tests.lower.rewrite.helpers import (
    assert_same_floats,
    operators,
    quantized,
    rewritten,
    sqnr_of,
)

ROWS = normal_samples((1, 3, 32), count=8)


@pytest.mark.parametrize(
    ("body", "is_norm"),
    [
        (lambda m, x: m.gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)), True),
        (lambda m, x: x / torch.sqrt((x * x).mean(2, keepdim=True) + 0.5) * m.gain, True),
        (lambda m, x: x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6), False),
        (lambda m, x: x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + 1e-6), False),
    ],
)
def test_a_written_out_rms_norm_is_one_operator(body, is_norm):
    model = Function(body, gain=torch.linspace(-1, 2, 32))
    module = rewritten(model, ROWS)
    assert (operators(module) == ["normalize"]) == is_norm
    assert_same_floats(module, model, ROWS[:2])


def stream_with_an_outlier():
    def body(m, x):
        x = x + m.first(m.norm(x))
        x = x + m.second(m.norm(x))
        return m.norm(x + m.third(m.norm(x)))

    layers = {name: nn.Linear(32, 32) for name in ("first", "second", "third")}
    with torch.no_grad():
        layers["first"].weight[5] *= 20_000
    return Function(body, norm=nn.RMSNorm(32), **layers)


def test_an_outlying_channel_leaves_the_others_their_bits():
    model = seeded(stream_with_an_outlier)
    module = rewritten(model, ROWS)
    assert_same_floats(module, model, ROWS[:2], atol=1e-4)
    gains = [x.args[5] for x in module.graph.nodes if "normalize" in str(x.target)]
    assert [[i for i, gain in enumerate(x) if gain > 1] for x in gains] == [[], [5], [5], [5]]
    assert sqnr_of(quantized(model, ROWS, precision="a16w8"), model, ROWS) > 35


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("is_repeated", [False, True])
def test_heads_that_share_keys_read_them_without_a_copy(rows, is_repeated):
    def body(m, query, key, value):
        if is_repeated:
            key, value = (x[:, :, None].expand(1, 2, 3, 5, 8).flatten(1, 2) for x in (key, value))
        return F.scaled_dot_product_attention(query, key, value, m.bias, enable_gqa=not is_repeated)

    model = Function(body, bias=seeded(lambda: torch.randn(rows, 5)))
    samples = normal_samples((1, 6, rows, 8), (1, 2, 5, 8), (1, 2, 5, 8))
    module = rewritten(model, samples)
    assert all(x.meta["val"].shape[1:3] != (6, 5) for x in module.graph.nodes if x.users)
    assert_same_floats(module, model, samples)


@pytest.mark.parametrize(("place", "is_table"), [(lambda p: p, True), (lambda p: p % 6, False)])
def test_angles_are_looked_up_only_if_the_cache_bounds_the_position(place, is_table):
    def body(m, cache, x, position):
        turned = x * (position.float() * m.rates).cos()
        return cache.index_copy(1, place(position), turned)

    model = Function(body, rates=torch.linspace(0, 1, 4))
    floats = normal_samples((2, 6, 4), (2, 1, 4))
    samples = [
        (*x, torch.tensor([p]))
        for x, p in zip(floats, (0, 1, 5, 5 if is_table else 40), strict=True)
    ]
    module = rewritten(model, samples, u55=False)
    assert ("cos" not in operators(module)) == is_table
    assert_same_floats(module, model, samples)
