"""The cache reuses a lowering on the word of these hashes."""

import numpy as np
import pytest
import torch

from armsdk.data.sample_set import SampleSet
from armsdk.workflow.sources import load_model

USUAL = {"weight": 1.0, "buffer": 1.0, "unsaved": 1.0, "plain": 1.0, "inner": 0.1, "gain": 2.0}


class Net(torch.nn.Module):
    def __init__(self, weight, buffer, unsaved, plain, inner):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([weight]))
        self.register_buffer("buffer", torch.tensor([buffer]))
        self.register_buffer("unsaved", torch.tensor([unsaved]), persistent=False)
        self.plain, self.inner = torch.tensor([plain]), inner

    def forward(self, x, gain):
        with torch.no_grad():
            x = x * self.inner
        return (x * self.weight + self.buffer + self.unsaved + self.plain) * gain


def fingerprint(gain, **values):
    return load_model(torch.export.export(Net(**values), (torch.ones(2), gain))).fingerprint()


def test_every_number_in_a_model_is_in_its_fingerprint():
    changes = [{}, {}, *({name: value + 1e-6} for name, value in USUAL.items())]
    first, *others = [fingerprint(**USUAL | change) for change in changes]
    assert [other == first for other in others] == [True] + [False] * len(USUAL)


@pytest.fixture
def own_operator():
    library = torch.library.Library("armsdk_fingerprint", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")
    yield torch.ops.armsdk_fingerprint.twice
    library._destroy()


def test_a_model_with_an_operator_of_the_users_has_none(own_operator):
    class Own(torch.nn.Module):
        def forward(self, x):
            return own_operator(x)

    assert load_model(Own(), (torch.ones(2),)).fingerprint() is None


def test_the_digest_of_samples_shows_where_recordings_start():
    a, b = (np.zeros(2),), (np.ones(2),)
    assert SampleSet.of([[a, b]]).digest != SampleSet.of([[a], [b]]).digest
