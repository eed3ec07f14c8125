"""Offsets, and columns and parts of very different scale, up to the quantized graph."""

import runpy

import pytest
import torch
from torch import nn

from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite import scales
from armsdk.spec.options import LowerOptions
from testkit import models
from tests.lower.helpers import Function, seeded
from tests.lower.rewrite.helpers import operators, quantized
from tests.lower.rewrite.scales import cases
from tests.lower.rewrite.scales.cases import INPUTS, JOINS, OUTPUTS, normal
from tests.lower.rewrite.scales.helpers import built, exact_outputs, mended, outputs_of, worst_db

KINDS = {"input": INPUTS, "output": OUTPUTS, "join": JOINS}
CASES = {f"{kind}: {name}": case for kind, found in KINDS.items() for name, case in found.items()}
QUANTIZED_IN_EVERY_RUN = (
    *("input: normalised", "input: batch norm", "input: convolution", "input: several readers"),
    *("input: beside features", "output: pooled", "input: layer norm", "input: restored forecast"),
    *("input: gru cell", "output: one bias", "output: denormalised", "output: every third"),
    *("join: slice", "join: pad", "join: where", "join: two taken back", "join: shared part"),
)


@pytest.mark.filterwarnings("ignore:The tensor attributes")
@pytest.mark.parametrize("name", CASES)
def test_a_mend_is_exact_and_leaves_a_note(name):
    model, samples = built(CASES[name])
    module, with_state, notes = mended(model, samples)
    exact = exact_outputs(model, samples)
    actual = outputs_of(module, list(with_state)[: len(samples)])
    assert worst_db(actual[: len(exact)], exact) > 80
    assert any(name.partition(":")[0].replace("join", "Parts") in note for note in notes)


@pytest.mark.parametrize(
    "name",
    [x if x in QUANTIZED_IN_EVERY_RUN else pytest.param(x, marks=pytest.mark.slow) for x in CASES],
)
def test_every_column_keeps_its_signal(name):
    """Unmended, the worst column of each is below 15 dB, and of most below 0."""
    model, samples = built(CASES[name])
    graph = quantized(model, samples, "ethos-u85-256", precision="int8", tune=False)
    graph.recompile()
    assert worst_db(outputs_of(graph, samples), exact_outputs(model, samples)) > 20


def test_values_that_calibration_did_not_show_keep_their_signal():
    model, samples = built(OUTPUTS["raw in and out"], 400)
    graph = quantized(model, samples[:200], precision="int8", tune=False)
    assert worst_db(outputs_of(graph, samples[200:]), exact_outputs(model, samples[200:])) > 25


def test_a_column_that_was_still_in_calibration_has_room_to_move():
    model, samples = built(INPUTS["linear"])
    still = [(torch.cat([x[:, :2], torch.full((1, 1), 21.0)], 1),) for (x,) in samples]
    moving = [(x + torch.tensor([0, 0, 1.0]),) for (x,) in still]
    graph = quantized(model, still, precision="int8", tune=False)
    assert worst_db(outputs_of(graph, moving), exact_outputs(model, moving)) > 20


def test_a_gain_goes_into_the_weights_on_both_sides_of_a_join():
    module, *_ = mended(*built(JOINS["convolution after"]))
    assert operators(module) == ["conv2d", "mul", "conv2d", "relu", "cat", "conv2d"]


def test_a_narrow_part_that_nothing_else_reads_is_not_rescaled():
    case = cases.of_features(lambda m, y: torch.cat([y * 100, y.tanh()], 1).abs())
    assert not mended(*built(lambda: case))[2]


def test_arithmetic_in_a_module_that_the_user_names_stays_on_the_npu():
    options = LowerOptions(module_precision=(("norm", "a16w8"),))
    module, *_ = mended(*built(INPUTS["layer norm"]), options)
    assert not any(map(float_reason, module.graph.nodes))


def untrained(depth):
    layers = [x for _ in range(depth) for x in (nn.Linear(16, 16), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(16, 10)), normal(1, 16)


def images():
    mean, std = torch.tensor([[124.0, 116, 104], [58, 57, 57]]).view(2, 3, 1, 1)
    model = Function(
        lambda m, x: m.c((x - m.mean) / m.std), mean=mean, std=std, c=nn.Conv2d(3, 4, 3)
    )
    return model, lambda: (models.image(3, 8, 8)().sigmoid() * 255,)


def blank_borders():
    mask = torch.zeros(8, 8)
    mask[2:6, 2:6] = 1
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 10)), lambda: (torch.rand(1, 8, 8) * mask,)


def unimportant_columns():
    layer = nn.Linear(3, 4)
    nn.init.uniform_(layer.weight, 0.5, 1)
    return layer, cases.sensors(1, mean=cases.ZERO, std=cases.UNITS)


def one_dead_channel():
    return cases.giving(nn.Linear(8, 16), 0, torch.tensor([1e-4] + [1.0] * 15)), normal(1, 8)


ORDINARY = {
    "deep and untrained": lambda: untrained(10),
    "shallow": lambda: untrained(0),
    "images": images,
    "blank borders": blank_borders,
    "one dead channel": one_dead_channel,
    "narrow columns that hardly matter": unimportant_columns,
    "constant data": lambda: (nn.Linear(3, 4), lambda: (cases.MEAN[None],)),
    "even parts": lambda: cases.of_features(lambda m, y: torch.cat([y, y.tanh(), y * 2], 1)),
    "mostly off": lambda: cases.regressor(lambda m, y: (y * 9 - 1).relu()),
    "a temperature": lambda: cases.regressor(lambda m, y: y / 100),
    "nothing but constants": lambda: (Function(lambda m, x: x / 8 + 1000), normal(1, 8)),
    "a norm of even columns": lambda: (
        nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 4)),
        normal(1, 8),
    ),
    "nothing but a norm": lambda: (nn.LayerNorm(3), cases.sensors(1)),
    "an untrained network": lambda: (models.ds_cnn(), normal(1, 1, 49, 10)),
}


@pytest.mark.parametrize("count", [4, 32])
@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_model_is_left_alone(name, count):
    module, _, notes = mended(*built(ORDINARY[name], count))
    assert not notes
    assert not any(map(float_reason, module.graph.nodes))


def test_mfccs_are_left_alone(trained):
    keywords = runpy.run_path(str(trained / "models.py"))["ds_cnn"]()
    flat = seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(490, 12)))
    for model in (keywords.module, flat):
        assert not mended(model, keywords.calibration)[2]


@pytest.mark.parametrize("name", ["input: linear", "input: convolution", "output: one bias"])
def test_too_few_samples_decide_nothing(name):
    model, samples = built(CASES[name], 3)
    assert not mended(model, samples * 10)[2]


def test_nothing_is_run_for_a_graph_without_a_candidate(monkeypatch):
    monkeypatch.delattr(scales, "Spreads")
    assert not mended(*built(lambda: (nn.Sigmoid(), normal(1, 8))))[2]


def test_a_graph_that_must_stay_whole_leaves_nothing_to_the_cpu():
    for name in ("raw in and out", "yolo"):
        module, *_ = mended(*built(OUTPUTS[name]), has_cpu=False)
        assert not any(map(float_reason, module.graph.nodes))
