"""A useless result never passes or ships, and an untrained network is not taken for one."""

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from testkit.models import Case
from testkit.useless.models import KINDS, planted
from testkit.useless.trials import deploy, try_planted
from tests.helpers import TINY
from tests.lower.helpers import normal_samples, quantize, seeded

QUICK = (
    "inputs_too_small",
    "nan_beside_ruin",
    "offset_inside",
    "calibrated_with_a_spike",
    "missing_readings",
)
ONE_EXAMPLE = "import torch\nmodel = torch.nn.Linear(8, 4).eval()\ninputs = (torch.randn(1, 8),)\n"
TOO_SMALL = ONE_EXAMPLE + "calibration = torch.randn(8, 1, 8) / 255\n"


@pytest.fixture
def folder(tmp_path):
    """One for all of a worker's tests, so that each build compiles only the model."""
    return tmp_path.parent / "useless"


@pytest.mark.parametrize(
    "kind", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in KINDS]
)
def test_a_planted_fault_is_caught_or_mended(kind, folder):
    assert try_planted(planted(kind, 0), folder) in ("caught", "mended")


def faded_network(outputs):
    layers = [x for _ in range(5) for x in (nn.Conv2d(4, 4, 3, padding=1), nn.ReLU())]
    return nn.Sequential(*layers, nn.AvgPool2d(8), nn.Flatten(), nn.Linear(4, outputs)).eval()


@pytest.mark.parametrize(("outputs", "count"), [(1, 16), (10, 1)])
def test_an_untrained_network_on_noise_passes_in_int8(outputs, count, folder):
    samples = normal_samples((1, 4, 8, 8), count=count + 16)
    case = Case(seeded(lambda: faded_network(outputs)), samples[:count], samples[count:])
    report = deploy(case, folder)
    assert (report.verdict, report.widened, report.cpu_ops) == ("pass", (), ())


@pytest.mark.parametrize("command", [["deploy"], ["lower", "-o", "out.pte"], ["build"]])
def test_every_command_fails_on_ruin_and_names_cause_and_remedy(cli, tmp_path, folder, command):
    (tmp_path / "model.py").write_text(TOO_SMALL)
    command = [*command, "model.py", "--build-dir", folder]
    result = cli(*command)
    assert (result.status, list(tmp_path.glob("*.pte"))) == (1, [])
    for phrase in ("ruined output_0", "outside the calibrated range", "Calibrate on", "--allow"):
        assert phrase in result.out + result.err
    assert cli(*command, "--allow", "loss").status == 0


def test_a_loss_that_only_calibration_samples_show_fails(folder):
    model, calibration, _ = planted("huge_channel", 0)
    options = {"precision": "int8", "tune": False, "inputs": [(torch.zeros(8, 16),)]}
    with pytest.raises(armsdk.AccuracyError, match="on the calibration samples"):
        armsdk.lower_model(model, calibration=calibration, build_dir=folder, **options)


def test_a_random_example_beside_real_data_only_gives_shapes(cli, tmp_path, folder):
    (tmp_path / "model.py").write_text(ONE_EXAMPLE)
    walks = np.random.default_rng(0).random((12, 1, 8), np.float32).cumsum(-1)
    np.save("real.npy", walks / 50)
    result = cli("lower", "model.py", "--calibration", "real.npy", "-o", "out.pte")
    assert result.status == 0
    assert "placeholder" in result.out


@pytest.mark.parametrize(
    ("more", "lack"),
    [("", "one example"), ("calibration = [inputs] * 8", "constant data")],
)
@pytest.mark.parametrize(
    "command", [["lower", "-o", "x.pte"], ["lower", "--tosa", "int", "-o", "x"]]
)
def test_a_model_without_calibration_data_does_not_ship(cli, tmp_path, more, lack, command):
    (tmp_path / "model.py").write_text(ONE_EXAMPLE + more)
    result = cli(*command, "model.py", "--allow", "loss")
    assert (result.status, list(tmp_path.glob("x*"))) == (2, [])
    assert f"calibrated on {lack}" in result.err
    assert cli(*command, "model.py", "--allow", "loss", "--allow", "uncalibrated").status == 0


def test_a_stream_that_could_not_be_verified_does_not_ship(cli, monkeypatch):
    from armsdk.program.lowered import Lowered

    monkeypatch.setattr(Lowered, "unverified", ("The NPU model does not cover it.",))
    result = cli("lower", TINY, "-o", "x.pte")
    assert (result.status, "does not cover it" in result.err) == (2, True)
    assert cli("lower", TINY, "-o", "x.pte", "--allow", "unverified").status == 0


def test_assert_matches_fails_on_a_ruined_sample(folder):
    with armsdk.open_device(TINY, build_dir=folder) as device:
        (sample,) = normal_samples((1, 3, 8, 10), count=1)[0]
        device.assert_matches(sample)
        device.assert_matches(sample * 0)
        with pytest.raises(AssertionError, match="outside the calibrated range"):
            device.assert_matches(sample * 255)


def test_a_model_that_comes_quantized_has_no_figure_against_float(folder):
    samples = normal_samples((1, 16))
    graph = quantize(seeded(lambda: nn.Linear(16, 4)), samples).graph
    program = torch.export.export(torch.fx.GraphModule(graph, graph.graph), samples[0])
    options = {"inputs": samples, "labels": [0, 1, 2, 3], "build_dir": folder}
    report = armsdk.deploy_model(program, **options)
    assert (report.verdict, report.outputs[0].sqnr_db) == ("pass", None)
    assert report.accuracy.float_top1 is None
    for limit in ("min_sqnr", "min_channel_sqnr", "max_top1_drop"):
        with pytest.raises(armsdk.InputError, match="needs the float model"):
            armsdk.deploy_model(program, **options, **{limit: 10})


def test_a_model_that_comes_quantized_must_beat_guessing(folder):
    model, samples = seeded(lambda: nn.Linear(16, 4)), normal_samples((1, 16), count=60)
    graph = quantize(model, [(samples[0][0] * 0.01,)]).graph
    program = torch.export.export(torch.fx.GraphModule(graph, graph.graph), samples[0])
    labels = [int(model(*sample).argmax()) for sample in samples]
    options = {"inputs": samples, "labels": labels, "build_dir": folder}
    report = armsdk.deploy_model(program, **options)
    assert (report.verdict, "guessing would give" in report.reasons[0]) == ("fail", True)
    assert armsdk.deploy_model(program, **options, allow=["loss"]).verdict == "pass"


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [(["--max-top1-drop", "5"], "needs labels"), (["--max-top1-drop", "-1"], "cannot be")],
)
def test_a_limit_on_top1_needs_labels_and_sense(cli, flags, phrase):
    result = cli("lower", TINY, "-o", "x.pte", *flags)
    assert (result.status, phrase in result.err) == (2, True)


def test_an_unknown_allowance_is_refused():
    with pytest.raises(armsdk.InputError, match="uncalibrated"):
        armsdk.lower_model(TINY, allow=["uncalibrate"])
