"""From sensor to answer, through the commands."""

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from torch import nn

import armsdk
from armsdk.stages import fronts
from armsdk.stages.boxes import listed
from testkit.field_data import DETECTORS, portraits
from testkit.random_tflite.nets import Net
from tests.helpers import read_json

SPOTTER = """
import armsdk, torch
audio = armsdk.Mfcc("tensorflow", window=256, hop=200, coefficients=10, step=400)
model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(60, 3))
inputs = (torch.zeros(1, 6, 10),)
"""


def write_sounds(folder, rate=16000):
    random = np.random.default_rng(0)
    for index in range(9):
        (path := folder / ["no", "stop", 'y"es'][index % 3] / f"{index}.wav").parent.mkdir(
            parents=True, exist_ok=True
        )
        tone = np.sin(np.arange(2100) * random.uniform(0.1, 1)) * random.uniform(0.1, 0.5)
        soundfile.write(path, tone + random.normal(0, 0.02, 2100), rate)


def test_sound_streams_into_a_model_whose_header_names_its_classes(cli, tmp_path):
    (tmp_path / "m.py").write_text(SPOTTER)
    write_sounds(tmp_path / "sounds")
    data = "--calibration", "sounds", "--inputs", "sounds", "--build-dir", "b"
    assert cli("deploy", "m.py", *data, "--json", "r.json", "--html", "r.html").status == 0
    report = read_json("r.json")
    assert (report["samples"], report["cpu_ops"]) == (9 * 6, ["armsdk::spectrum"])
    assert (report["checks"][0]["name"], report["checks"][0]["result"]) == ("sensor", "holds")
    assert (tmp_path / "r.html").read_text().count("data:image/png") == 4
    assert "int16_t *model_input_0" in (header := (tmp_path / "b/model/model.h").read_text())
    assert "MODEL_SAMPLE_RATE 16000" in header
    assert '"y\\042es"' in (tmp_path / "b/model/model.c").read_text()

    write_sounds(tmp_path / "slow", 8000)
    assert "8000 Hz, not the model's 16000 Hz" in cli("deploy", "m.py", "--inputs", "slow").err
    assert "gives 7 real numbers for each frame, but the model takes float32[1, 6, 10]" in (
        cli("deploy", "m.py", "--audio", "mfcc,coefficients=7").err
    )


@pytest.fixture
def classifier(tmp_path):
    net = Net()
    y = net.dense(net.reshape(net.conv(net.input((1, 8, 8, 3), "int8"), 4), (1, 256)), 32)
    (tmp_path / "m.tflite").write_bytes(net.file(y))
    return tmp_path / "m.tflite"


def test_a_tflite_takes_frames_and_refuses_those_of_another_size(classifier, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (2, 12, 20, 2), np.uint8)
    options = {
        "camera": {"width": 20, "height": 12, "format": "yuv422"},
        "build_dir": tmp_path / "b",
    }
    with armsdk.open_device(classifier, inputs=frames, max_steps=0, **options) as device:
        assert device.report.verdict == "pass"
        device.assert_matches(frames[0][::-1])
    with pytest.raises(armsdk.InputError, match=r"\(2, 12, 10, 2\).*\(1, 12, 20, 2\)"):
        armsdk.deploy_model(classifier, inputs=frames[:, :, :10], **options)


def test_a_wrong_front_end_breaks_its_link(classifier, tmp_path, monkeypatch):
    """Though the firmware and the reference share the fault."""
    right = fronts.Framing.colours.fget
    monkeypatch.setattr(fronts.Framing, "colours", property(lambda self: right(self)[::-1]))
    report = armsdk.deploy_model(classifier, camera="20x12", build_dir=tmp_path / "b")
    assert (report.verdict, report.blame) == ("fail", "sensor")


def spots():
    """A FOMO head that marks red cells."""
    layer = nn.Conv2d(3, 2, 4, 4)
    layer.weight.data = torch.zeros(2, 3, 4, 4)
    layer.weight.data[1, 0], layer.weight.data[1, 2] = 0.5, -0.5
    layer.bias.data = torch.tensor([2.0, 0])
    return torch.export.export(nn.Sequential(layer, nn.Softmax(1)), (torch.zeros(1, 3, 16, 16),))


def test_boxes_are_in_the_frame_and_none_at_all_is_no_pass(tmp_path, monkeypatch):
    pictures = [Image.new("RGB", (64, 32), (40 * i, 90, 40 * i + 20)) for i in range(4)]
    for picture in pictures[:3]:
        picture.paste("red", (16, 0, 48, 16))
    options = {"camera": "64x32", "detect": "fomo", "calibration": pictures, "build_dir": tmp_path}
    report = armsdk.deploy_model(spots(), inputs=pictures, analyze=True, **options)
    assert (report.verdict, report.boxes.found, report.boxes.float_model) == ("pass", 3, 3)
    assert listed(report.device_outputs[0])[:, [0, 1, 2, 3, 5]].tolist() == [[16, 0, 48, 16, 1]]
    assert [len(x.float_boxes) for x in report.pictures] == [1, 1, 1, 0]
    assert armsdk.deploy_model(spots(), inputs=pictures[3:], **options).verdict == "unverified"


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x != "emza_ssd")) for x in DETECTORS]
)
def test_a_real_detector_finds_the_faces(field, name, tmp_path):
    path, options = DETECTORS[name]
    calibration, inputs = portraits(field.parent)
    report = armsdk.deploy_model(
        field.parent / path, calibration=calibration, inputs=inputs, build_dir=tmp_path, **options
    )
    assert (report.verdict, report.reasons) == ("pass", ())
    assert report.boxes.device >= 4
    assert report.boxes.found is None or report.boxes.found >= 0.75 * report.boxes.float_model
