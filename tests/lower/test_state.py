import pytest
import torch
from torch import nn

import armsdk
from armsdk.program.plan import Storage
from tests.lower.helpers import Function, as_arrays, lower_and_run, normal_samples, seeded

SAMPLES = normal_samples((1, 2, 4), count=6)


def recurrent(self, x):
    self.memory.copy_(torch.tanh(self.linear(x) + self.memory))
    return self.memory


def accumulating(self, x):
    self.memory.add_(x)
    return self.linear(self.memory)


def assigned(self, x):
    self.memory = self.memory * 0.5 + x
    return self.linear(self.memory)


def streaming(self, x):
    window = torch.cat([self.memory, x], 2)
    self.memory.copy_(window[..., -4:])
    return self.conv(window)


def written_in_part(self, x):
    self.memory[..., :2] = self.memory[..., 2:]
    self.memory[..., 2:] = x[..., :2]
    return self.linear(self.memory)


def delayed_twice(self, x):
    oldest = self.older.clone()
    self.older.copy_(self.memory)
    self.memory.copy_(x)
    return oldest


def swapped(self, x):
    kept = self.older.clone()
    self.older.copy_(self.memory)
    self.memory.copy_(kept)
    return self.linear(x) + kept


def counting(self, x):
    self.calls.add_(1)
    return self.linear(x) + self.calls


def stateful(forward):
    return seeded(
        lambda: Function(
            forward,
            linear=nn.Linear(4, 4),
            conv=nn.Conv1d(2, 3, 5),
            memory=torch.randn(1, 2, 4),
            older=torch.randn(1, 2, 4),
            calls=torch.tensor(3),
        )
    )


@pytest.mark.parametrize(
    "forward",
    [
        recurrent,
        accumulating,
        assigned,
        streaming,
        written_in_part,
        delayed_twice,
        swapped,
        counting,
    ],
)
def test_state_starts_from_its_value_and_carries_over(forward, tmp_path):
    outcome = lower_and_run(stateful(forward), SAMPLES, tmp_path)
    assert outcome.program.has_state
    assert outcome.sqnr_db > 32


def test_state_that_a_rewritten_operator_reads_is_no_constant(tmp_path):
    def forward(self, x):
        self.hidden.copy_(self.cell(x[0], self.hidden))
        return self.hidden

    model = seeded(lambda: Function(forward, cell=nn.GRUCell(4, 8), hidden=torch.zeros(2, 8)))
    assert lower_and_run(model, SAMPLES, tmp_path).sqnr_db > 30


def test_state_of_the_npu_is_kept_as_codes(tmp_path):
    outcome = lower_and_run(
        stateful(streaming), SAMPLES, tmp_path, io="quantized", require_npu=True
    )
    assert outcome.steps == ["npu", "copy"]
    (state,) = outcome.program.kernels[0].outputs
    assert (state.buffer.storage, state.buffer.size) == (Storage.STATE, 8)


def test_firmware_keeps_state_and_resets_it(tmp_path):
    samples = as_arrays(SAMPLES)
    model = stateful(recurrent).eval()
    with armsdk.open_device(
        model, inputs=samples, calibration=samples, build_dir=tmp_path
    ) as device:
        assert device.report.verdict == "pass"
        assert device.report.outputs[0].sqnr_db > 32
        device.reset()
        first, second = device.run(*samples[0]), device.run(*samples[0])
        device.reset()
        assert (device.run(*samples[0])[0] == first[0]).all()
        assert (second[0] != first[0]).any()
