"""Model files that people deploy, with default settings."""

import pytest

import armsdk
from testkit.field_data import data_for

QUICK = ["keyword_svdf", "mww_okay_nabu"]
QUANTIZED = ["dtln_tflm", "emza_ssd", "micro_speech", "mnist_lstm_int8", "person_detect"]
FLOAT = ["hello_world_float", "mediapipe_face_fp16", "resnet_float"]
ONNX = ["dtln_onnx", "gtcrn", "onnx_mnist", "silero_vad", "silero_vad_16k", "ultraface", "yunet"]


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in QUANTIZED + FLOAT + ONNX)]
)
def test_it_passes(field, name, tmp_path):
    (path,) = (field / name).glob("model.*")
    report = armsdk.deploy_model(path, **data_for(field / name), max_steps=0, build_dir=tmp_path)
    assert (report.verdict, report.reasons) == ("pass", ())
    assert report.delegates


@pytest.mark.slow
def test_integer_products_on_the_cpu_use_helium(field, tmp_path):
    path = field / "himax_kwt_vela" / "model.tflite"
    report = armsdk.deploy_model(path, board="himax-wiseeye2", runner="sim", build_dir=tmp_path)
    assert report.cpu_instructions < 15_000_000
    assert any("Its largest operator is armsdk::" in note for note in report.notes)


def test_custom_operators_are_refused_by_name(field, cli):
    result = cli("deploy", field / "audio_preprocessor" / "model.tflite")
    assert result.status == 2
    assert "SignalWindow, SignalFftAutoScale, SignalRfft" in result.err
