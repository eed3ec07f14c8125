from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from armsdk.data.preparation import Preparation
from armsdk.errors import InputError
from armsdk.model.load import load_module

ONES = (np.ones(2, np.float32),)


class Cached(nn.Module):
    def __init__(self, is_buffer=False, counts=False):
        super().__init__()
        self.cache = SimpleNamespace(layers=[SimpleNamespace(total=torch.zeros(2))], calls=0)
        self.counts = counts
        if is_buffer:
            self.register_buffer("total", self.cache.layers[0].total)

    def forward(self, x):
        self.cache.calls += self.counts
        return self.cache.layers[0].total.add_(x) * 2 + self.cache.calls


@pytest.mark.parametrize("is_buffer", [False, True])
def test_a_tensor_in_a_plain_object_is_state(is_buffer):
    model = load_module(Cached(is_buffer), ONES, Preparation())
    assert model.intake.has_state
    assert [x[0][0] for x in model.run_float([ONES] * 3)] == [2, 4, 6]


def test_other_state_beside_it_is_still_refused():
    with pytest.raises(InputError, match="keeps state in `cache`"):
        load_module(Cached(counts=True), ONES, Preparation())
