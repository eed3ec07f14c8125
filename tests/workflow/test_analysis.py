import shlex

import pytest
import torch
from torch import nn

import armsdk

pytestmark = pytest.mark.xdist_group("analysis")


class Outlier(nn.Module):
    """One unused channel of `spike` is huge, and leaves the others few of the 8-bit codes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.spike = nn.Conv2d(8, 8, 1)
        self.drop = nn.Conv2d(8, 8, 1)
        self.head = nn.Conv2d(8, 4, 3)
        self.spike.weight.data[0] *= 200
        self.drop.weight.data[:, 0] = 0

    def forward(self, x):
        return self.head(self.drop(self.spike(self.stem(x))))


@pytest.fixture
def case(tmp_path):
    torch.manual_seed(0)
    model, samples = Outlier().eval(), [torch.randn(1, 2, 10, 10) for _ in range(8)]
    data = {"inputs": samples[:2], "calibration": samples, "build_dir": tmp_path}
    return model, data | {"precision": "int8"}


def test_analysis_finds_the_layer_at_fault_and_its_advice_helps(case):
    model, options = case
    analysis = armsdk.analyze_model(model, **options)
    layers = {layer.module: layer for layer in analysis.layers}
    assert list(layers) == ["input_0", "stem.0", "spike", "drop", "head"]
    assert layers["stem.0"].kind == "conv2d + batch_norm + relu"
    assert layers["spike"].error_share > 0.9
    # The damage shows only downstream, in a layer that is accurate by itself.
    assert layers["drop"].sqnr_db + 20 < layers["drop"].own_sqnr_db
    assert all(layer.clipped == 0 for layer in analysis.layers)

    report = armsdk.deploy_model(model, **options)
    assert layers["head"].sqnr_db == pytest.approx(report.outputs[0].sqnr_db)
    assert analysis.sqnr_db == pytest.approx(report.outputs[0].sqnr_db)
    cycles = sum(layer.cycles_estimate for layer in analysis.layers)
    assert cycles == pytest.approx(report.npu_cycles_estimate, rel=0.05)

    advice = next(line for line in analysis.advice if "--module-precision" in line)
    advised = dict(word.split("=") for word in shlex.split(advice) if "=" in word)
    assert advised == {"spike": "a16w8", "drop": "a16w8"}
    better = armsdk.deploy_model(model, module_precision=advised, **options)
    assert better.outputs[0].sqnr_db > report.outputs[0].sqnr_db + 15


def test_analysis_shows_inputs_that_calibration_did_not_cover(case):
    model, options = case
    analysis = armsdk.analyze_model(model, **options | {"inputs": [5 * options["inputs"][0]]})
    assert analysis.layers[0].clipped > 0.3
    assert "outside its calibrated range" in analysis.advice[0]


def test_automatic_precision_says_how_close_it_got(case):
    model, options = case
    report = armsdk.deploy_model(model, min_sqnr=90, **options | {"precision": "auto"})
    assert (report.verdict, report.blame) == ("fail", "quantization")
    assert "below the 90 dB asked for" in report.reasons[0]
    assert report.widened == ("the whole model",)
