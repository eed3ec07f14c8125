"""Tuning, mostly in simulation: lowering each case to the NPU would take ten times as long."""

import runpy
from functools import cache

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from armsdk.lower.graph.listing import Listing
from armsdk.lower.quantize.tune import fitting, tune
from armsdk.lower.quantize.tune.network import Network, labelled_copy
from armsdk.lower.quantize.tune.plan import RoundedWeights
from armsdk.lower.quantize.tune.rows import sample_rows
from armsdk.lower.quantize.tune.samples import split_samples
from armsdk.lower.quantize.tune.simulation import apply_layer
from armsdk.lower.quantize.tune.weights import round_to_nearest
from armsdk.reference.compare import sqnr_db
from armsdk.reference.signal import Signal
from tests.lower.helpers import (
    U85,
    Function,
    lower_and_run,
    normal_samples,
    plain_options,
    quantize,
    seeded,
)

SAMPLES = normal_samples((1, 3, 12, 12), count=64)
CALIBRATION, UNSEEN = SAMPLES[:32], SAMPLES[32:]


def uneven_network():
    """Its channels differ a hundredfold in range, and the layers that read them make up for it."""

    def forward(self, x):
        x = F.relu(self.depthwise(F.relu(self.stem(x))))
        x = self.project(x)
        x = F.relu(x + self.mix(F.relu6(self.expand(x))))
        return self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))

    model = Function(
        forward,
        stem=nn.Conv2d(3, 16, 3, padding=1),
        depthwise=nn.Conv2d(16, 16, 3, padding=1, groups=16, bias=False),
        project=nn.Conv2d(16, 8, 1),
        expand=nn.Conv2d(8, 32, 3, padding=1),
        mix=nn.Conv2d(32, 8, 3, padding=1),
        head=nn.Linear(8, 10),
    ).requires_grad_(False)
    gains = torch.logspace(-2, 0, 16)
    model.stem.weight *= gains.view(-1, 1, 1, 1)
    model.stem.bias *= gains
    model.depthwise.weight /= gains.view(-1, 1, 1, 1)
    model.head.bias -= torch.cat([model(*sample) for sample in CALIBRATION]).mean(0)
    return model.eval()


@cache
def untuned():
    model = seeded(uneven_network)
    return model, quantize(model, CALIBRATION)


def tuned_on(samples):
    _, plain = untuned()
    unrounded = plain.unrounded[-1].listing
    return tune(plain.graph, unrounded, samples, plain_options(tune=True))


@cache
def tuned():
    return tuned_on(CALIBRATION)


@torch.no_grad()
def accuracy(listing, samples=UNSEEN):
    model, _ = untuned()
    return sqnr_db([listing(*x)[0].numpy() for x in samples], [model(*x).numpy() for x in samples])


def test_tuning_gains_on_unseen_samples():
    before, after = (accuracy(Listing.of(x.graph)) for x in (untuned()[1], tuned().narrow))
    assert after > before + 6
    assert "equalized channels" in tuned().notes[0]


@torch.no_grad()
def test_a_few_values_get_room_for_unseen_samples():
    def unseen_db(seed, tune):
        model = seeded(lambda: nn.Linear(3, 1).eval(), seed)
        samples = seeded(lambda: [(torch.randn(1, 3),) for _ in range(564)], seed + 1)
        graph = Listing.of(quantize(model, samples[:64], tune=tune).graph)
        actual, exact = ([f(*x)[0].numpy().ravel() for x in samples[64:]] for f in (graph, model))
        return Signal("", actual, exact).sqnr_db

    gains = [unseen_db(seed, tune=True) - unseen_db(seed, tune=False) for seed in range(3)]
    assert sum(gains) / len(gains) > 4


def test_the_exact_snapshot_is_the_model_even_far_outside_the_calibration_data():
    exact, moved = tuned().narrow.snapshots
    assert (exact.relation, moved.relation) == ("exact", "tuned")
    assert accuracy(exact.listing, [(x * 100,) for (x,) in UNSEEN[:4]]) > 100


def test_tuning_is_deterministic_and_leaves_the_random_state_alone():
    untuned()  # Exporting and calibrating are not tuning, and draw random numbers.
    state = torch.get_rng_state()
    first, second = (Listing.of(x.narrow.graph) for x in (tuned(), tuned_on(CALIBRATION)))
    assert torch.equal(state, torch.get_rng_state())
    assert first.calls == second.calls
    assert all(torch.equal(x, second.constants[name]) for name, x in first.constants.items())


def test_a_result_that_is_worse_on_held_out_samples_is_dropped(monkeypatch):
    def ruin(network, plan, samples):
        plan = round_to_nearest(network, plan)
        name, weights = next(iter(plan.rounded.items()))
        plan.rounded[name] = RoundedWeights(-weights.weight, weights.bias, weights.steps)
        return plan

    monkeypatch.setattr(fitting, "fit_weights", ruin)
    result = tuned_on(CALIBRATION[:16])
    assert result.narrow.graph is untuned()[1].graph
    assert "changed nothing" in result.notes[0]


def test_too_few_distinct_samples_are_not_tuned_on():
    result = tuned_on(CALIBRATION[:6] * 10)
    assert result.narrow.graph is untuned()[1].graph
    assert "Too few calibration samples for tuning: 6 distinct" in result.notes[0]


def test_no_sample_is_both_fitted_and_held_out_and_the_extreme_one_is_fitted():
    _, plain = untuned()
    network = Network(labelled_copy(plain.graph, plain.unrounded[-1].listing))
    extreme = CALIBRATION[8][0] * 10
    split = split_samples(network, [*CALIBRATION[:7], (extreme,)] * 3)
    fitted, held_out = (
        {float(x.sum()) for x in part[0]} for part in (split.fitted, split.held_out)
    )
    assert (len(fitted), len(held_out), fitted & held_out) == (6, 2, set())
    assert float(extreme.sum()) in fitted


@torch.no_grad()
def test_rows_times_weights_give_each_kind_of_layer():
    def forward(self, x):
        return self.strided(x), self.same(x), self.signal(x[0]), self.linear(x), self.up(x)

    model = seeded(
        lambda: Function(
            forward,
            strided=nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), groups=2),
            same=nn.Conv2d(4, 4, 3, padding="same", dilation=2, groups=4),
            signal=nn.Conv1d(7, 3, 3, 2, 1, bias=False),
            linear=nn.Linear(5, 3),
            up=nn.ConvTranspose2d(4, 2, 3, 1),
        )
    )
    plain = quantize(model, normal_samples((1, 4, 7, 5), count=1))
    network = Network(labelled_copy(plain.graph, plain.unrounded[-1].listing))
    layers = {name: x for name, x in network.layers.items() if not x.is_transposed}
    assert len(layers) >= 4
    for name, layer in layers.items():
        weights = network.untuned_plan().floats[name]
        source = torch.randn(3, *layer.source.args[0].meta["val"].shape)
        rows = sample_rows(layer, source, apply_layer(layer, weights, source))
        groups, _, width = rows.inputs.shape
        products = rows.inputs @ weights.weight.reshape(groups, -1, width).mT
        torch.testing.assert_close(products + weights.bias.view(groups, 1, -1), rows.results)


def test_the_chain_of_checks_holds_and_joined_parts_keep_their_signal(tmp_path):
    def forward(self, x):
        found = self.detector(x).flatten(2)
        parts = found[:, :4] * 300, found[:, 4:].sigmoid()
        return self.classifier(x), torch.cat(parts, 1).transpose(1, 2)

    model = seeded(
        lambda: Function(forward, classifier=uneven_network(), detector=nn.Conv2d(3, 6, 3, 3))
    )
    outcome = lower_and_run(model, CALIBRATION[:16], tmp_path, U85, tune=True)
    actual, exact = outcome.actual[1], outcome.exact[1]
    assert min(sqnr_db(actual[..., part], exact[..., part]) for part in range(6)) > 30
    assert outcome.steps.count("npu") == 1
    assert all("different scales" in op.reason for op in outcome.lowered.cpu_operators)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "least_db"),
    [
        ("ds_cnn", "int8", 34.5),
        ("resnet8", "int8", 31),
        ("mobilenet_v1", "int8", 27),
        ("ds_cnn", "a16w8", 50),
        ("mobilenet_v1", "a16w8", 42),
    ],
)
@torch.no_grad()
def test_trained_networks_keep_their_accuracy(trained, name, precision, least_db):
    case = runpy.run_path(str(trained / "models.py"))["CASES"][name]()
    graph = Listing.of(
        quantize(case.module, case.calibration, precision=precision, tune=True).graph
    )
    actual = [graph(*sample)[0].numpy() for sample in case.test]
    assert sqnr_db(actual, [case.module(*sample).numpy() for sample in case.test]) >= least_db
