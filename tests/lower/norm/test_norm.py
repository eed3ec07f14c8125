"""Norm layers from PyTorch to firmware. test_norm_recipe.py covers the arithmetic itself."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import armsdk
from armsdk.lower.norm.moments import MAX_GROUP_SIZE
from armsdk.reference.tosa import run_tosa
from testkit.models import CASES, Elementwise, build_case, normal
from testkit.stock import ceiling_db
from tests.lower.quantize.helpers import (
    SideBySide,
    deploy,
    every_board_and_precision,
    every_precision,
)

STEPS = {"int8": 1, "a16w8": 2}


class Functional(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.terms = nn.Parameter(torch.linspace(-1.5, 1, 12))

    def forward(self, x):
        return self.function(x, self.terms)


def with_terms(layer):
    nn.init.uniform_(layer.weight, -1.5, 1.5)
    nn.init.normal_(layer.bias)
    return layer


def forms():
    native = torch.native_group_norm
    return {
        "rank_2": (with_terms(nn.GroupNorm(3, 12)), (5, 12)),
        "rank_3": (with_terms(nn.GroupNorm(3, 12)), (2, 12, 7)),
        "rank_4": (with_terms(nn.GroupNorm(4, 12)), (3, 12, 5, 6)),
        "rank_5": (with_terms(nn.GroupNorm(1, 6)), (2, 6, 3, 4, 5)),
        "no_affine": (nn.GroupNorm(3, 12, affine=False), (1, 12, 9)),
        "weight_only": (Functional(lambda x, w: F.group_norm(x, 3, w)), (1, 12, 9)),
        "bias_only": (Functional(lambda x, b: F.group_norm(x, 3, None, b)), (1, 12, 9)),
        "computed_weight": (Functional(lambda x, w: F.group_norm(x, 3, 1 + w)), (1, 12, 9)),
        "native": (Functional(lambda x, w: native(x, w, w, 2, 12, 9, 3, 1e-5)[0]), (2, 12, 9)),
        "large_eps": (nn.GroupNorm(2, 4, eps=30.0), (1, 4, 9)),
        "tiny_eps": (nn.GroupNorm(2, 4, eps=1e-12), (1, 4, 9)),
        "layer": (with_terms(nn.LayerNorm(24)), (2, 5, 24)),
        "layer_2_axes": (nn.LayerNorm((5, 6), bias=False), (3, 5, 6)),
        "instance": (with_terms(nn.InstanceNorm2d(3, affine=True)), (2, 3, 5, 6)),
        "instance_unbatched": (nn.InstanceNorm1d(3), (3, 20)),
        "strided": (Elementwise(lambda x: F.group_norm(x.transpose(1, 2), 2)), (1, 9, 4)),
    }


@every_board_and_precision
def test_every_form_is_right_on_the_npu(board, precision, tmp_path):
    torch.manual_seed(0)
    layers, shapes = zip(*forms().values(), strict=True)
    model = SideBySide(dict(zip(forms(), layers, strict=True)))
    calibration = [tuple(torch.randn(shape) + 1 for shape in shapes) for _ in range(4)]
    full_range = tuple(torch.randn(shape).sign() * 100 for shape in shapes)
    constant = tuple(torch.full(shape, 2.0) for shape in shapes)

    deployed = deploy(
        model,
        calibration,
        [calibration[0], full_range, constant],
        tmp_path,
        board=board,
        precision=precision,
    )

    assert deployed.report.repairs == ()
    errors = dict(zip(model.cases, deployed.errors_in_steps(), strict=True))
    assert {name: error for name, error in errors.items() if error > STEPS[precision]} == {}


@every_precision
@pytest.mark.slow
def test_the_benchmark_cases_reach_the_ceiling(precision, tmp_path):
    names = ("group_norm", "group_norm_offset", "group_norm_spread", "group_norm_rank2")
    cases = [CASES[name]() for name in names]
    model = SideBySide({name: case.module for name, case in zip(names, cases, strict=True)})
    calibration, inputs = (
        [sum(samples, ()) for samples in zip(*(getattr(c, part) for c in cases), strict=True)]
        for part in ("calibration", "evaluation")
    )

    report = deploy(model, calibration, inputs, tmp_path, precision=precision).report

    for case, output in zip(cases, report.outputs, strict=True):
        with torch.no_grad():
            ceiling = ceiling_db(case, precision)
        assert output.sqnr_db >= (ceiling - 0.5 if precision == "int8" else min(ceiling - 6, 65))


def test_terms_that_depend_on_the_input_stay_on_the_npu(tmp_path):
    function = Elementwise(lambda x: F.group_norm(x, 2, x[0, :, 0], x[0, :, 1]))
    model, calibration, _ = build_case(lambda: function, normal(1, 4, 32))
    deployed = deploy(model, calibration, calibration[:2], tmp_path, precision="a16w8")
    assert deployed.errors_in_steps().max() <= 3


def test_a_small_norm_keeps_32_bits_where_that_buys_accuracy(tmp_path):
    model, calibration, inputs = CASES["group_norm_rank2"]()
    report = deploy(model, calibration, inputs, tmp_path, board="corstone-300").report
    (note,) = (note for note in report.notes if note.startswith("Small norms"))
    assert "costs cycles and buys accuracy" in note


def test_a_small_norm_takes_fewer_cycles_where_accuracy_is_the_same(tmp_path):
    def faint(x):
        return x + F.layer_norm(x, [32]) / 1000

    model, calibration, inputs = build_case(lambda: Elementwise(faint), normal(1, 4, 32))
    cheap = deploy(model, calibration, inputs, tmp_path, board="corstone-300").report
    # Too few samples to compare on.
    exact = deploy(model, calibration[:7], inputs, tmp_path, board="corstone-300").report

    assert any("measure as accurate" in note for note in cheap.notes)
    assert not any("Small norms" in note for note in exact.notes)
    assert cheap.npu_cycles_estimate < exact.npu_cycles_estimate
    assert cheap.outputs[0].sqnr_db >= exact.outputs[0].sqnr_db - 0.5


def test_a_group_beyond_the_limit_is_refused_by_name(tmp_path):
    model = nn.Sequential(nn.GroupNorm(1, 1)).eval()
    sample = (torch.zeros(1, 1, MAX_GROUP_SIZE + 1),)
    with pytest.raises(armsdk.InputError, match=r"group_norm in 0 .* limit is 2,097,152"):
        armsdk.lower_model(model, inputs=sample, build_dir=tmp_path)


def test_every_form_is_right_in_float_tosa(tmp_path):
    torch.manual_seed(0)
    layers, shapes = zip(*forms().values(), strict=True)
    model = SideBySide(dict(zip(forms(), layers, strict=True)))
    sample = tuple(torch.randn(shape) + 1 for shape in shapes)

    graph = armsdk.lower_to_tosa(model, "fp", inputs=sample, build_dir=tmp_path)

    results = run_tosa(graph, [x.numpy() for x in sample])
    for actual, expected in zip(results, model(*sample), strict=True):
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-5)
