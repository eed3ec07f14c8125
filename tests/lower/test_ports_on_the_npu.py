"""Casts and look-ups that the NPU takes over from the CPU, with the very same outputs."""

import numpy as np
import pytest
import torch
from torch import nn

import armsdk
from armsdk.lower import partition, pipeline
from tests.lower.helpers import (
    U55,
    U85,
    Function,
    as_arrays,
    device_db,
    lower_and_run,
    normal_samples,
    seeded,
)

FRAMES = seeded(lambda: [(torch.randint(256, (1, 6, 8, 3), dtype=torch.uint8),) for _ in range(4)])
MEAN = torch.tensor([0.5, 0.45, 0.4]).view(3, 1, 1)
SHUFFLED = seeded(lambda: torch.randperm(48))


def from_frame_to_image(m, frame):
    x = (frame.permute(0, 3, 1, 2)[:, [2, 1, 0]].float() / 255 - MEAN) / 0.25
    return (m.conv(x).sigmoid() * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1)


def promoted(m, frame):
    return (m.conv(frame.permute(0, 3, 1, 2) / 127.5 - 1) * 40 + 128).clamp(0, 255).byte()


def wrapping(m, x):
    return (m.conv(x) * 300).byte()


def indexed(m, x):
    y = m.conv(x[:, [2, 1, 0]])
    shuffled = y.flatten(2).index_select(2, SHUFFLED)
    return shuffled, y[:, :, [0, 1, -1], [3, 4, 3]] * 2, y[0, torch.tensor([[0, 1], [1, 1]])] + 1


def masked(m, x, keep):
    return m.conv(x * keep.unsqueeze(1).float())


IMAGES = normal_samples((1, 3, 6, 8))
CASES = {
    "frame_to_image": (from_frame_to_image, FRAMES),
    "promoted": (promoted, FRAMES),
    "wrapping": (wrapping, IMAGES),
    "indexed": (indexed, IMAGES),
    "masked": (masked, [(x, x[:, 0] > 0) for (x,) in IMAGES]),
}


def network(body):
    return seeded(lambda: Function(body, conv=nn.Conv2d(3, 3, 3, padding=1)))


@pytest.mark.parametrize(
    ("name", "board", "precision"),
    [
        ("frame_to_image", U55, "int8"),
        ("wrapping", U55, "a16w8"),
        pytest.param("wrapping", U85, "a16w8", marks=pytest.mark.slow),
        pytest.param("indexed", U55, "int8", marks=pytest.mark.slow),
        pytest.param("masked", U55, "int8", marks=pytest.mark.slow),
        pytest.param("promoted", U85, "int8", marks=pytest.mark.slow),
        pytest.param("frame_to_image", U55, "a16w8", marks=pytest.mark.slow),
        pytest.param("indexed", U85, "a16w8", marks=pytest.mark.slow),
    ],
)
def test_same_outputs_as_on_the_cpu(name, board, precision, tmp_path, monkeypatch):
    body, samples = CASES[name]
    arguments = {"model": network(body), "samples": samples, "board": board, "precision": precision}
    moved = lower_and_run(**arguments, artifacts=tmp_path, require_npu=True)
    monkeypatch.setattr(pipeline, "absorb_byte_casts", lambda *_: None)
    monkeypatch.setattr(partition, "bring_casts_to_ports", lambda *_: None)
    monkeypatch.setattr(partition, "replace_constant_indexing", lambda *_, **__: None)
    kept = lower_and_run(**arguments, artifacts=tmp_path)
    assert kept.lowered.cpu_operators
    np.testing.assert_equal(moved.actual, kept.actual)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_bytes_on_the_simulator(layout, tmp_path):
    frames, model = as_arrays(FRAMES), network(from_frame_to_image)
    report = armsdk.deploy_model(
        model,
        inputs=frames,
        calibration=frames,
        layout=layout,
        build_dir=tmp_path,
    )
    assert (report.verdict, report.cpu_ops) == ("pass", ())
    assert device_db(report, model, FRAMES) > 35


@pytest.mark.slow
def test_embedding_with_64_bit_ids(tmp_path):
    model = seeded(lambda: nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 4)))
    samples = [(torch.arange(6)[None] + 4 * first,) for first in range(4)]
    assert lower_and_run(model, samples, tmp_path, U85, require_npu=True).sqnr_db > 35


@pytest.mark.slow
def test_index_that_is_state_is_no_constant(tmp_path):
    def forward(self, x):
        self.turn.copy_(2 - self.turn)
        return x.tanh()[:, self.turn].relu() + 1

    model = Function(forward, turn=torch.tensor([0]))
    assert lower_and_run(model, IMAGES, tmp_path).sqnr_db > 30
