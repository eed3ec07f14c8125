"""GroupNorm, sigmoid and abs as .tosa files, run on the TOSA reference model."""

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from armsdk.program.interface import to_device
from armsdk.reference.tosa import run_tosa
from armsdk.tosa import read_graph
from testkit.models import Elementwise
from tests.lower.quantize.helpers import SideBySide, deploy, every_precision

every_form = pytest.mark.parametrize("sigmoid", ["table", "decompose"])


@pytest.fixture
def model():
    return SideBySide(
        {"norm": nn.GroupNorm(2, 8), "sigmoid": nn.Sigmoid(), "abs": Elementwise(torch.abs)}
    )


@pytest.fixture
def sample():
    torch.manual_seed(0)
    return tuple(torch.rand(2, 8, 6, 6) * 16 - 8 for _ in range(3))


@every_form
def test_float_profile(model, sample, sigmoid, tmp_path):
    sample[1].view(-1)[:2] = torch.tensor([-200, 200])  # exp overflows, and must do no harm.
    graph = armsdk.lower_to_tosa(model, "fp", inputs=sample, sigmoid=sigmoid, build_dir=tmp_path)

    kinds = {operator.kind for operator in read_graph(graph).operators}
    wanted = {"SIGMOID"} if sigmoid == "table" else {"EXP", "RECIPROCAL"}
    assert kinds & {"SIGMOID", "EXP", "RECIPROCAL"} == wanted
    results = run_tosa(graph, [x.numpy() for x in sample])
    for actual, expected in zip(results, model(*sample), strict=True):
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-5)


@every_precision
@pytest.mark.parametrize(("sigmoid", "tables", "steps"), [("table", 1, 1.5), ("decompose", 3, 8)])
def test_integer_profile(model, sample, precision, sigmoid, tables, steps, tmp_path):
    options = {"precision": precision, "sigmoid": sigmoid, "allow": ["uncalibrated"]}
    graph = armsdk.lower_to_tosa(model, "int", inputs=sample, build_dir=tmp_path, **options)
    # The file takes and gives the same codes as firmware with a quantized interface.
    deployed = deploy(model, [sample], [sample], tmp_path, **options)
    program = deployed.program

    results = run_tosa(graph, list(map(to_device, program.inputs, (x.numpy() for x in sample))))

    assert sum(operator.kind == "TABLE" for operator in read_graph(graph).operators) == tables
    firmware = map(to_device, program.outputs, deployed.report.device_outputs[0])
    np.testing.assert_array_equal(results, list(firmware))
    assert (deployed.errors_in_steps() <= [1, steps, 0.51]).all()
