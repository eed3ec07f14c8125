"""Mended models through the chain of checks, and as users see them."""

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.reader import read_program
from armsdk.reference.compare import output_scales, steps_apart
from tests.lower.helpers import U55, U85, Function, lower_and_run
from tests.lower.rewrite.scales import cases
from tests.lower.rewrite.scales.cases import INPUTS, JOINS, OUTPUTS
from tests.lower.rewrite.scales.helpers import built, exact_outputs, worst_db

PLAIN = {"precision": "int8", "tune": False}


@pytest.mark.parametrize(
    ("case", "board", "options"),
    [
        (INPUTS["read raw as well"], U55, PLAIN | {"module_precision": (("layer", "a16w8"),)}),
        (INPUTS["window in state"], U85, PLAIN),
        (INPUTS["counts"], U55, PLAIN),
        (OUTPUTS["two outputs of a layer"], U55, {"precision": "a16w8", "tune": True}),
        (OUTPUTS["yolo"], U85, {"precision": "int8", "tune": True}),
        (OUTPUTS["joined and read again"], U55, PLAIN),
        (JOINS["returned as well"], U85, PLAIN),
    ],
    ids=["raw", "state", "counts", "two outputs", "yolo", "read again", "returned"],
)
def test_the_checks_hold_and_conversion_is_no_cpu_operator(case, board, options, tmp_path):
    outcome = lower_and_run(*built(case, 16), tmp_path, board, require_npu=True, **options)
    assert worst_db(outcome.actual, outcome.exact) > 20
    assert outcome.steps.count("npu") == 1
    assert not outcome.lowered.cpu_operators


def test_a_slice_that_is_scaled_in_place_leaves_the_rest_its_signal(tmp_path):
    case = lambda: cases.scaled_in_place((slice(None), slice(2)), 32)  # noqa: E731
    outcome = lower_and_run(*built(case), tmp_path, **PLAIN)
    assert worst_db(outcome.actual, outcome.exact) > 30
    assert sum("different scales" in note for note in outcome.lowered.notes) == 1


def test_scaling_beside_a_computation_on_the_cpu_is_listed(tmp_path):
    def forward(m, x):
        return torch.atan2(m.layer(x), m.layer(x).exp()) / 100 + 1000

    model, samples = built(lambda: (Function(forward, layer=nn.Linear(4, 4)), cases.normal(1, 4)))
    outcome = lower_and_run(model, samples, tmp_path, **PLAIN)
    assert {"aten::atan2", "aten::add"} <= set(cpu_operator_names(outcome.program))
    assert output_scales(outcome.program) == [None]


def test_one_wrong_code_in_any_column_is_a_step(tmp_path):
    outcome = lower_and_run(*built(OUTPUTS["a bias for each"]), tmp_path, **PLAIN)
    (scale,), (values,) = output_scales(outcome.program), outcome.actual
    steps = [np.diff(np.unique(column)).min() for column in values.reshape(-1, 3).T]
    assert min(steps) == pytest.approx(scale, rel=0.01)
    assert steps_apart(values + np.float32(steps), values, scale).min() >= 1


def test_a_regressor_on_raw_columns_deploys_with_float_ports(tmp_path):
    model, samples = built(OUTPUTS["raw in and out"])
    options = PLAIN | {"calibration": samples, "inputs": samples[:8], "build_dir": tmp_path}
    report = armsdk.deploy_model(model, io="quantized", max_steps=0, require_npu=True, **options)
    assert report.verdict == "pass"
    actual = np.stack([outputs[0] for outputs in report.device_outputs])
    assert worst_db([actual], exact_outputs(model, samples[:8])) > 30
    assert sum("stays float" in note for note in report.notes) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["batch norm", "product and bias"])
def test_an_onnx_file_is_mended(name, tmp_path):
    model, samples = built(INPUTS[name])
    file = tmp_path / "model.onnx"
    torch.onnx.export(model, samples[0], file, dynamo=False)
    pte = armsdk.lower_model(file, calibration=samples, build_dir=tmp_path / "build", **PLAIN)
    program = read_program(pte)
    assert "aten::mul" in {call.operator for call in program.kernels}
    assert not cpu_operator_names(program)


@pytest.mark.parametrize(
    ("case", "measured"),
    [
        (OUTPUTS["raw in and out"], ["input_0", ""]),
        (INPUTS["product and bias"], ["input_0", ""]),
        (JOINS["convolution after"], ["input_0", "first", "branch", "last"]),
    ],
)
def test_analysis_compares_the_values_that_the_model_had(case, measured, tmp_path):
    model, samples = built(case)
    options = PLAIN | {"calibration": samples, "inputs": samples[:4], "build_dir": tmp_path}
    layers = {layer.module: layer for layer in armsdk.analyze_model(model, **options).layers}
    for name in measured:
        assert layers[name].sqnr_db > 25
        assert layers[name].clipped < 0.02
