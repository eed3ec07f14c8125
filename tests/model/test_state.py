"""State outside buffers works as a buffer does, or is refused with its name."""

import copy
from collections import deque

import numpy as np
import pytest
import torch
from torch import nn

from armsdk.errors import InputError
from armsdk.workflow.sources import load_model
from armsdk.workflow.sources.pytorch.checking import check_export

SAMPLES = [(np.random.default_rng(seed).normal(size=(1, 4)).astype("f"),) for seed in range(24)]
ELSEWHERE = {}


class Stateful(nn.Module):
    def __init__(self, step, buffer=None, **plain):
        super().__init__()
        self.step = step
        vars(self).update(plain)
        if buffer is not None:
            self.register_buffer("h", buffer)
        self.eval()

    def forward(self, x):
        return self.step(self, x)


def assign(self, x):
    self.h = x if self.h is None else 0.9 * self.h + x
    return self.h + 1


def in_place(self, x):
    return self.h.mul_(0.9).add_(x) + 1


def through_data(self, x):
    self.h.data = 0.9 * self.h + x
    return self.h + 1


def long_delay(self, x):
    oldest, self.h = self.h[:1], torch.cat([self.h[1:], x])
    return oldest + x


def queue(self, x):
    self.h.append(x)
    return self.h[0] + x


def warm_up(self, x):
    self.h += 1
    return x * (2 if self.h > 100 else 1)


def first_call(self, x):
    y, self.h = x * (1 if self.h else 2), False
    return y


def cached_grid(self, x):
    if self.shape != x.shape:
        self.shape, self.h = x.shape, torch.arange(4.0)
    return x + self.h


def stash(self, x):
    self.h = x * 2
    return self.h + 1


def count(self, x):
    self.h += 1
    return x + 1


def zeros(rows=1):
    return torch.zeros(rows, 4)


def looped(module):
    module = copy.deepcopy(module)
    return [module(torch.tensor(x)).numpy().copy() for (x,) in SAMPLES]


@pytest.mark.parametrize("example", [SAMPLES[0], (zeros(),)], ids=["data", "zeros"])
@pytest.mark.parametrize(("step", "rows"), [(assign, 1), (in_place, 1), (long_delay, 16)])
def test_a_plain_tensor_works_as_a_buffer(step, rows, example):
    module = nn.Sequential(Stateful(step, h=zeros(rows))).eval()
    model = load_model(module, example)
    np.testing.assert_array_equal([y for (y,) in model.run_float(SAMPLES)], looped(module))
    assert model.notes == ("`0.h` keeps its value between inferences, as a buffer does.",)
    assert not module[0].h.any()
    assert not list(module.buffers())


def test_a_child_may_assign_to_its_buffer():
    module = nn.Sequential(Stateful(long_delay, zeros(2))).eval()
    outputs = load_model(module, SAMPLES[0]).run_float(SAMPLES)
    np.testing.assert_array_equal([y for (y,) in outputs], looped(module))


@pytest.mark.parametrize(
    ("module", "fix"),
    [
        (Stateful(assign, h=None), 'self.register_buffer("h", torch.zeros((1, 4)))'),
        (Stateful(through_data, zeros()), "self.h.copy_(new_value)"),
        (Stateful(through_data, h=zeros()), "self.h.copy_(new_value)"),
        (Stateful(queue, h=deque([zeros()] * 16, 16)), 'self.register_buffer("h"'),
        (Stateful(queue, h=[]), 'self.register_buffer("h"'),
        (Stateful(warm_up, h=0), 'self.register_buffer("h", torch.tensor(0))'),
        (Stateful(first_call, h=True), 'self.register_buffer("h", torch.tensor(True))'),
    ],
    ids=lambda value: getattr(value, "step", zeros).__name__,
)
def test_other_state_is_refused_with_the_fix(module, fix):
    with pytest.raises(InputError, match="keeps state in `h`") as refusal:
        load_model(module, SAMPLES[0])
    assert fix in str(refusal.value)


@pytest.mark.parametrize(
    "module",
    [
        Stateful(cached_grid, shape=None, h=torch.empty(0)),
        Stateful(stash),
        Stateful(stash, h=zeros()),
        Stateful(assign, zeros()),
    ],
)
@pytest.mark.filterwarnings("ignore:The tensor attribute")
def test_caches_and_stashes_are_no_state(module):
    model = load_model(module, SAMPLES[0])
    assert (model.notes, model.warnings) == ((), ())
    assert check_export(model, [SAMPLES])[1].result == "holds"


def test_a_counter_that_nothing_reads_gets_a_warning():
    (warning,) = load_model(Stateful(count, h=0), SAMPLES[0]).warnings
    assert "changes `h`" in warning


def test_state_that_no_attribute_shows_breaks_the_first_link():
    def step(self, x):
        ELSEWHERE["calls"] = ELSEWHERE.get("calls", 0) + 1
        return x.tanh() * ELSEWHERE["calls"]

    _, check, _ = check_export(load_model(Stateful(step), SAMPLES[0]), [SAMPLES])
    assert (check.result, check.layer) == ("broken", "")
    assert "aten::mul (test_state.py:" in check.detail
