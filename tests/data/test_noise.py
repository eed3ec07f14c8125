import numpy as np
import pytest
import torch
from torch import nn

from armsdk.data.noise import are_untrained, is_placeholder, looks_like_noise


def draw(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (1, 8), (1, 3, 16, 16)])
@pytest.mark.parametrize("count", [1, 4, 64])
def test_random_tensors_look_like_noise(shape, count):
    for seed in range(20):
        uniform = np.random.default_rng(seed).random((count, *shape), np.float32)
        for stacked in (draw(seed, count, *shape), uniform):
            assert looks_like_noise([(x,) for x in stacked])
            assert is_placeholder((stacked[0],))


@pytest.mark.parametrize(
    "stacked",
    [
        draw(0, 32, 1, 3) * [600, 15, 4] + [101325, 50, 21],
        draw(0, 32, 1, 200).cumsum(-1),
        np.sin(np.arange(32 * 400.0) / 3).reshape(32, 1, 400),
        draw(0, 8, 1, 3, 4, 4).repeat(4, -1).repeat(4, -2),
    ],
)
def test_data_with_a_pattern_does_not(stacked):
    assert not looks_like_noise([(x,) for x in stacked])


def test_only_what_torch_would_draw_is_a_placeholder():
    assert is_placeholder((np.zeros((1, 8), np.float32), np.ones((1, 8), np.float32)))
    assert not is_placeholder((draw(0, 1, 64) * 255,))
    assert not is_placeholder((np.clip(draw(0, 1, 64), 0, 0.9),))


def test_a_deep_network_is_untrained_until_it_has_learnt_something():
    def weights():
        return [parameter.detach().numpy() for parameter in model.parameters()]

    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = [nn.Linear(32, 32) for _ in range(8)]
        model = nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))
        assert are_untrained(weights())
        assert not are_untrained(weights()[:6])
        optimizer, x = torch.optim.Adam(model.parameters(), 0.02), torch.randn(64, 32)
    for _ in range(200):
        optimizer.zero_grad()
        (model(x)[:, :4] - x[:, :4].sign()).square().mean().backward()
        optimizer.step()
    assert not are_untrained(weights())
