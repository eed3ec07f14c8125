"""Arm's passes move transposes and reshapes across other operators. These graphs try them hard."""

import random

import pytest
import torch
import torch.nn.functional as F

from tests.lower.helpers import U55, U85, Function, lower_and_run, normal_samples

SIDE = 4  # All axes are equally long, so that a lost transpose changes no shape.
SHAPE = (1, SIDE, SIDE, SIDE)


def random_step(pick, generator):
    """A function of two tensors that keeps their shape."""
    axis = pick.randrange(1, 4)
    order = (0, *pick.sample([1, 2, 3], 3))
    weight = torch.randn(SIDE, SIDE, 3, 3, generator=generator) / 5
    matrix = torch.randn(SIDE, SIDE, generator=generator) / 2
    constant = torch.rand([pick.choice([1, SIDE]) for _ in range(pick.randrange(4))]) + 0.5
    return pick.choice(
        [
            lambda x, y: F.conv2d(x, weight, padding=1),
            lambda x, y: F.conv2d(x, weight, padding=1).relu(),
            lambda x, y: F.linear(x, matrix),
            lambda x, y: F.max_pool2d(x, 3, 1, 1),
            lambda x, y: x.permute(order),
            lambda x, y: x.reshape(SIDE * SIDE, SIDE).t().reshape(SHAPE),
            lambda x, y: 0.5 - x,
            lambda x, y: constant * x,
            lambda x, y: constant - x,
            lambda x, y: x + constant,
            lambda x, y: x.tanh(),
            lambda x, y: x.clamp(-1, 2),
            lambda x, y: x + y,
            lambda x, y: y.sigmoid() * x,
            lambda x, y: torch.maximum(x, y),
            lambda x, y: y.mean(axis, keepdim=True) - x,
            lambda x, y: x + y.amax(axis, keepdim=True),
            lambda x, y: y.mean((1, 2, 3), keepdim=True) + x,
            lambda x, y: x - y.select(axis, 1).unsqueeze(axis),
            lambda x, y: torch.cat([x, y], axis).narrow(axis, 1, SIDE),
            lambda x, y: F.pad(x, (1, 0, 0, 1))[..., 1:, :-1],
            lambda x, y: x @ y.tanh(),
        ]
    )


def random_model(seed):
    pick = random.Random(seed)
    with torch.random.fork_rng():
        generator = torch.manual_seed(seed)
        steps = [(random_step(pick, generator), pick.randrange(i + 1)) for i in range(7)]
    extra_output = pick.randrange(1, 7)

    def forward(_, x):
        values = [x]
        for step, other in steps:
            values.append(step(values[-1], values[other]))
        return (values[-1], values[extra_output]) if seed % 3 == 0 else values[-1]

    return Function(forward)


def check(seed, folder):
    outcome = lower_and_run(
        random_model(seed),
        normal_samples(SHAPE, count=2),
        folder,
        board=(U55, U85)[seed % 2],
        layout=("nchw", "nhwc")[seed // 2 % 2],
    )
    # Seven steps at 8 bits stay well above this, and shuffled values well below.
    assert outcome.sqnr_db > 18


@pytest.mark.parametrize("seed", range(4))
def test_random_model_computes_its_function(seed, tmp_path):
    check(seed, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4, 200))
def test_many_more_random_models(seed, tmp_path):
    check(seed, tmp_path)
