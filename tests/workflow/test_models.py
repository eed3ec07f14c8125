"""Whole models through firmware on the simulator, against the integer reference."""

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from testkit.models import MODEL_CASES, Elementwise
from tests.helpers import BOARDS

QUICK = ("ds_cnn", "resnet8", "autoencoder")
RUINED = "mobilenet_v1", "int8"  # About 8 dB. Without a given precision it is widened.


@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        pytest.param(
            name, precision, marks=() if name in QUICK and precision == "int8" else pytest.mark.slow
        )
        for name in MODEL_CASES
        for precision in ("int8", "a16w8")
    ],
)
def test_a_model_equals_the_integer_reference(name, precision, board, tmp_path):
    module, calibration, evaluation = MODEL_CASES[name]()
    report = armsdk.deploy_model(
        module,
        inputs=evaluation[:2],
        calibration=calibration,
        board=board,
        precision=precision,
        max_steps=0,
        allow=["loss"] * ((name, precision) == RUINED),
        build_dir=tmp_path,
    )
    assert (report.verdict, report.outputs[0].max_steps, report.unverified_streams) == (
        "pass",
        0,
        (),
    )
    assert report.delegates >= 1


@pytest.mark.parametrize("io", ["float", "quantized"])
@pytest.mark.parametrize("precision", ["int8", "a16w8"])
def test_inputs_far_out_of_range_saturate(io, precision, tmp_path):
    calibration = [torch.linspace(-2, 2, 9)[None]] * 2
    wild = torch.tensor([[np.inf, 3e38, 1e9, 1000, 0, -1000, -1e9, -3e38, -np.inf]])
    report = armsdk.deploy_model(
        Elementwise(torch.neg).eval(),
        inputs=(wild,),
        calibration=calibration,
        io=io,
        precision=precision,
        max_steps=0,
        allow=["loss"],
        build_dir=tmp_path,
    )
    assert report.verdict == "pass"
    ((values,),) = report.device_outputs
    step = report.outputs[0].scale
    end = step * {"int8": 127, "a16w8": 32767}[precision]
    assert values[0] == pytest.approx([-end] * 4 + [0] + [end] * 4, abs=1.01 * step)


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(1, 4))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 2


def test_state_lasts_between_inferences_until_a_reset(tmp_path):
    step = torch.ones(1, 4)
    options = {"inputs": [step] * 3, "calibration": [step] * 5, "build_dir": tmp_path}
    with armsdk.open_device(Accumulator().eval(), **options) as device:
        assert device.report.verdict == "pass"
        assert [round(device.run(step)[0][0, 0]) for _ in range(3)] == [4, 6, 8]
        device.assert_matches(step)  # The reference has kept up with the runs that it did not see.
        device.reset()
        assert round(device.run(step)[0][0, 0]) == 4
        device.assert_matches(step)
