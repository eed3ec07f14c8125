"""A test suite as a user of armsdk would write it.

pytest examples/testing --armsdk-board corstone-300 --armsdk-board corstone-320
"""

import pytest
import torch
from torch import nn


def features(seed):
    return torch.randn(1, 1, 25, 10, generator=torch.Generator().manual_seed(seed))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 8, 3, stride=2), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 12 * 4, 4)]
    return nn.Sequential(*layers).eval()


@pytest.fixture
def device(armsdk_deploy, model):
    """Every test asks for it, but it is lowered and flashed once for each board."""
    calibration = [features(seed) for seed in range(100, 132)]
    return armsdk_deploy(model, (features(0),), calibration=calibration, require_npu=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_device_computes_the_integer_reference(device, seed):
    device.assert_matches(features(seed))


def test_the_device_picks_the_word_that_float_picks(device, model):
    (scores,) = device.run(features(1))
    assert scores.argmax() == model(features(1)).argmax()


def test_the_model_keeps_to_its_budgets(device):
    assert device.report.npu_cycles_estimate < 15_000
    assert device.report.ram_bytes < 8 * 1024
    assert device.report.outputs[0].sqnr_db > 30
