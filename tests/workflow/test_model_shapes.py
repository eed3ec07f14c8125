"""Models whose inputs and outputs are more than one float tensor."""

import numpy as np
import pytest
import torch
from torch import nn

import armsdk


class Tagger(nn.Module):
    """Token indices and floats in; a dictionary with scores, an index and a mask out."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.head = nn.Linear(8, 5)

    def forward(self, tokens, gain):
        scores = self.head(self.embedding(tokens) * gain)
        return {"scores": scores, "best": scores.argmax(-1), "gain": gain, "mask": scores > 0}


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    torch.manual_seed(0)
    samples = [(torch.randint(20, (1, 6)), torch.rand(1, 6, 1)) for _ in range(16)]
    folder, model = tmp_path_factory.mktemp("tagger"), Tagger().eval()
    options = {"inputs": samples[:2], "calibration": samples, "board": "corstone-300"}
    with armsdk.open_device(model, build_dir=folder, **options) as device:
        yield device, samples[2]


@pytest.mark.xdist_group("tagger")
def test_outputs_keep_their_order_and_types(tagger):
    device, sample = tagger
    assert device.report.verdict == "pass"
    scores, best, gain, mask = device.run(*sample)
    assert (best.dtype, mask.dtype) == (np.int64, bool)
    assert np.array_equal(best, scores.argmax(-1))
    assert gain == pytest.approx(sample[1].numpy(), abs=0.01)
    assert {layer.name for layer in device.report.cpu_layers} <= set(device.report.cpu_ops)


@pytest.mark.xdist_group("tagger")
def test_an_index_that_is_off_by_one_does_not_pass(tagger):
    device, sample = tagger
    outputs = device.run(*sample)
    device.assert_matches(*sample, expected=outputs)
    outputs[1][0, 0] += 1
    with pytest.raises(AssertionError, match=r"output_1: 1 of 6 values .* must be equal"):
        device.assert_matches(*sample, expected=outputs)
