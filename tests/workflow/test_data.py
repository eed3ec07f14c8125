"""Folders, loaders and recordings, all the way to the device."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import armsdk
from armsdk.workflow.sources import load_model
from tests.helpers import read_json

BRIGHTEST_CHANNEL = """
import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 3, 4, groups=3, bias=False), nn.Flatten()).eval()
nn.init.ones_(model[0].weight)
inputs = (torch.zeros(1, 3, 4, 4),)
classes = ["red", "green", "blue"]
"""


def paint(folder, name, colour):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (9, 7), colour).save(Path(folder, name))


def test_a_folder_of_photos_calibrates_runs_and_is_watched(cli):
    Path("net.py").write_text(BRIGHTEST_CHANNEL)
    for colour in ("red", "green", "blue"):
        paint(f"photos/{colour}", "a.JPG", colour)
    paint("more/red", "a.png", "red")
    options = "net.py", "--calibration", "photos", "--mean", "0.5", "--inputs", "more"

    def deploy():
        result = cli("deploy", *options, "--json", "report.json")
        assert result.status == 0
        accuracy = read_json("report.json")["accuracy"]
        return accuracy["count"], accuracy["device_top1"], "Reusing" in result.out

    assert deploy() == (1, 1, False)
    assert deploy() == (1, 1, True)
    notes = " ".join(read_json("report.json")["notes"])
    assert "Calibration from photos: 3 images; resized to 4 x 4" in notes
    assert "red=0, green=1, blue=2" in notes
    paint("more/red", "b.png", "blue")
    assert deploy() == (2, 0.5, True)

    assert cli("cmake-model", "net", *options, "--build-dir", "out").status == 0
    sources = {os.path.relpath(path) for path in Path("out/net.d").read_text().split()[1:]}
    assert {"photos", "photos/red", "photos/red/a.JPG", "more/red/b.png"} <= sources


def test_a_model_file_names_its_folder_and_prepares_its_images(tmp_path):
    paint(tmp_path / "photos", "a.png", "red")
    (tmp_path / "net.py").write_text(
        f"{BRIGHTEST_CHANNEL}\ncalibration = {str(tmp_path / 'photos')!r}\n"
        "preprocess = lambda image: torch.full((3, 4, 4), float(image.width))\n"
    )
    model = load_model(tmp_path / "net.py")
    assert [image.mean() for (image,) in model.calibration.samples] == [9]
    assert {tmp_path / "photos", tmp_path / "photos" / "a.png"} <= {*model.dependencies.paths}


def test_a_module_takes_its_shape_from_a_loader_or_a_folder(tmp_path):
    loader = DataLoader(TensorDataset(torch.rand(6, 3, 5, 5), torch.arange(6)), batch_size=4)
    paint(tmp_path, "a.png", "red")
    module = nn.Conv2d(3, 2, 3)
    assert load_model(module, loader).example[0].shape == (1, 3, 5, 5)
    assert load_model(module, loader.dataset).example[0].shape == (1, 3, 5, 5)
    assert load_model(module, tmp_path).example[0].shape == (1, 3, 7, 9)


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Linear(10, 4)
        self.register_buffer("total", torch.zeros(1, 4))

    def forward(self, x):
        self.total.copy_(self.total + self.scores(x).abs())
        return self.total + 0


def test_each_recording_starts_from_the_first_state_everywhere(tmp_path):
    torch.manual_seed(0)
    model, recordings = Accumulator().eval(), torch.randn(50, 6, 1, 10)
    wanted = model.scores(recordings[:3]).abs().cumsum(1).detach().numpy()
    report = armsdk.deploy_model(
        model,
        calibration=recordings,
        inputs=[list(recording) for recording in recordings[:3]],
        labels=wanted[:, -1].argmax(-1),
        build_dir=tmp_path,
    )
    assert {check.result for check in report.checks} == {"holds"}
    # The range of one recording, which 50 in a row would make 50 times as wide.
    assert report.outputs[0].sqnr_db > 30
    assert np.reshape(report.device_outputs, wanted.shape) == pytest.approx(wanted, abs=0.15)
    assert (report.verdict, report.accuracy.count, report.accuracy.float_top1) == ("pass", 3, 1)


class QuietAccumulator(Accumulator):
    def forward(self, x):
        with torch.no_grad():
            self.total[:, :2].add_(self.scores(x)[:, :2])
        return self.total + 0


def test_state_is_found_behind_a_view_and_a_block():
    recordings = torch.zeros(2, 3, 1, 10)
    model = load_model(QuietAccumulator(), recordings)
    assert len(model.intake.read(recordings, "inputs").samples.sequences) == 2
    assert not load_model(nn.BatchNorm1d(10), (recordings[0, 0],)).intake.has_state
