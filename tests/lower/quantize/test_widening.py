"""16 bits for some layers of a quantized graph, and the search for the fewest."""

import random

import pytest
import torch
from torch import nn

from armsdk.lower.graph.editing import QUANTIZE
from armsdk.lower.graph.origin import module_path
from armsdk.lower.quantize import flow
from armsdk.lower.quantize.tune import SimulationError, tuner
from armsdk.lower.quantize.tune.precision import Mix, fewest_names
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.state import TuningState
from armsdk.lower.quantize.tune.units import Units
from armsdk.lower.quantize.tune.widening import widened
from armsdk.spec.options import AUTO_GOAL, DEFAULT_GOAL, Goal
from testkit.random_models import random_model
from testkit.useless.models import one_sensitive_layer
from tests.lower.helpers import U55, U85, lower_and_run, normal_samples, quantize, seeded
from tests.lower.rewrite.helpers import sqnr_of

SAMPLES = normal_samples((8, 16), count=24)
CALIBRATION, UNSEEN = SAMPLES[:16], SAMPLES[16:]
MODEL = seeded(one_sensitive_layer)


def wide_layers(graph):
    roundings = graph.graph.find_nodes(op="call_function", target=QUANTIZE)
    writers = (node.args[0] for node in roundings if node.args[5] == torch.int16)
    return {module_path(node) for node in writers if "aten" in str(node.target)}


@pytest.mark.parametrize("tune", [False, True])
def test_only_the_sensitive_layers_are_widened(tune):
    result = quantize(MODEL, CALIBRATION, goal=DEFAULT_GOAL, tune=tune)
    assert wide_layers(result.graph) == {"0", "1", "2"} == set(result.widening.modules)
    assert not wide_layers(result.narrow.graph)
    assert sqnr_of(result.narrow.graph, MODEL, UNSEEN) < 20
    assert sqnr_of(result.graph, MODEL, UNSEEN) > 25


def test_auto_aims_higher_than_the_default():
    model = seeded(lambda: one_sensitive_layer(gain=12))
    assert quantize(model, CALIBRATION, goal=DEFAULT_GOAL).widening is None
    assert quantize(model, CALIBRATION, goal=AUTO_GOAL).widening.mixed_db >= 30


def test_a_module_that_the_user_keeps_at_int8_stays_so():
    result = quantize(MODEL, CALIBRATION, goal=DEFAULT_GOAL, module_precision=(("1", "int8"),))
    assert "1" not in wide_layers(result.graph)


def test_what_cannot_be_simulated_tries_8_bits_and_then_16(monkeypatch):
    def refuse(*_, **__):
        raise SimulationError("it has a strange layer")

    monkeypatch.setattr(flow, "tune", refuse)
    result = quantize(MODEL, CALIBRATION, goal=DEFAULT_GOAL, tune=True)
    assert wide_layers(result.graph) == {"0", "1", "2", "3", "4"}
    assert result.notes == ("The model is not tuned: it has a strange layer.",)
    assert quantize(seeded(lambda: nn.Linear(16, 4)), CALIBRATION, goal=DEFAULT_GOAL).narrow is None


WORSE_MIXES = {70: "A sum rounds to 0 at 8 bits, and its reciprocal saturates later at 16."}


def slow_mix(seed):
    is_worse = pytest.mark.xfail(seed in WORSE_MIXES, reason=WORSE_MIXES.get(seed, ""), strict=True)
    return pytest.param(seed, marks=[pytest.mark.slow, is_worse])


@pytest.mark.parametrize("seed", [*range(4), *map(slow_mix, range(4, 120))])
def test_any_mix_of_precisions_passes_the_checks(seed, tmp_path, monkeypatch):
    def any_mix(stage, score, samples, judge, options, **_):
        units, pick = Units(stage.network, options), random.Random(seed)
        wide = units.given | {name for name in sorted(units.free) if pick.random() < 0.6}
        grids = Ranges(stage.network, stage.plan, samples.fitted).grids(bits=16)
        return Mix(TuningState(*widened(units, stage.plan, grids, wide)), ("some",))

    monkeypatch.setattr(tuner, "find_mix", any_mix)
    script = {}
    seeded(lambda: exec(random_model(seed).source, script))
    board, always = (U55, U85)[seed % 2], Goal(201, 201, 0)
    outcome = lower_and_run(script["model"], script["calibration"], tmp_path, board, goal=always)
    assert not outcome.lowered.unverified
    if widening := outcome.lowered.widening:
        assert widening.failure is None
        assert widening.mixed_db > widening.int8_db - 3


@pytest.mark.parametrize(
    ("wide", "names"),
    [
        ({"a.0", "a.1"}, ["a"]),
        ({"a.1", "b"}, ["a.1", "part of b"]),
        ({"", "b", "b.c"}, ["part of the model itself", "b"]),
        ({"", "a.0", "a.1", "b", "b.c"}, ["the whole model"]),
    ],
)
def test_a_mix_is_named_in_the_fewest_words(wide, names):
    flags = {module: [module in wide] for module in ("", "a.0", "a.1", "b", "b.c")}
    assert list(fewest_names(flags, levels=2)) == names


def test_a_long_list_of_names_stops_at_their_parents():
    assert list(fewest_names({"a.0": [True], "a.1": [False]}, levels=1)) == ["part of a"]
