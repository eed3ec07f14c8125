"""What a deploy does by default: it tunes once, and widens what int8 cannot hold."""

import re

import pytest

import armsdk
from armsdk.lower import pipeline
from armsdk.lower.quantize import flow
from testkit.useless.models import one_sensitive_layer
from tests.lower.helpers import normal_samples, seeded

SAMPLES = normal_samples((8, 16), count=32)
MODEL = seeded(one_sensitive_layer)


@pytest.fixture
def data(tmp_path):
    return {"calibration": SAMPLES[:16], "inputs": SAMPLES[16:], "build_dir": tmp_path.parent / "w"}


def test_the_default_tunes_once_and_widens_the_sensitive_layers(data, monkeypatch, tmp_path):
    monkeypatch.setenv("ARMSDK_CACHE_DIR", str(tmp_path))
    calls, stages, tune = [], [], flow.tune
    monkeypatch.setattr(flow, "tune", lambda *args, **more: calls.append(1) or tune(*args, **more))
    report = armsdk.deploy_model(MODEL, analyze=True, progress=stages.append, **data)
    assert (report.verdict, report.widened, len(calls)) == ("pass", ("0", "1", "2"), 1)
    assert report.outputs[0].sqnr_db > 23
    (note,) = (note for note in report.notes if note.startswith("Widened to a16w8: 0, 1, 2."))
    assert re.search(rf"{report.npu_cycles_estimate:,} NPU cycles against .* of RAM against", note)
    assert any(stage.startswith("Tuning") for stage in stages)
    layers = {layer.module: layer.precision for layer in report.analysis.layers}
    assert (layers["0"], layers["4"]) == ("a16w8", "int8")


def test_neither_the_inputs_nor_a_limit_change_what_is_lowered(data):
    first = armsdk.lower_model(MODEL, **data)
    other = data | {"inputs": SAMPLES[:1], "min_sqnr": 15, "require_npu": True}
    assert armsdk.lower_model(MODEL, **other) == first


def test_int8_is_obeyed_and_its_ruin_fails(data):
    with pytest.raises(armsdk.AccuracyError, match=r"ruined output_0.*out --precision int8"):
        armsdk.lower_model(MODEL, precision="int8", tune=False, **data)


def test_auto_reaches_a_limit_that_the_default_misses(data):
    model = seeded(lambda: one_sensitive_layer(gain=12))
    assert armsdk.lower_model(model, precision="auto", min_sqnr=32, **data)
    with pytest.raises(armsdk.AccuracyError, match="--precision auto"):
        armsdk.lower_model(model, min_sqnr=32, **data)


def test_wide_layers_that_do_not_fit_leave_int8_and_its_verdict(data, monkeypatch, tmp_path):
    def only_int8(quantized, *rest):
        if quantized.widening:
            raise armsdk.InputError("There is no room.")
        return lower_quantized(quantized, *rest)

    lower_quantized = pipeline._lower_quantized
    monkeypatch.setattr(pipeline, "_lower_quantized", only_int8)
    monkeypatch.setenv("ARMSDK_CACHE_DIR", str(tmp_path))
    with pytest.raises(armsdk.AccuracyError, match=r"It needs 16 bits.*There is no room"):
        armsdk.lower_model(MODEL, tune=False, **data)
