"""A .pte that needs more fast scratch than ExecuTorch's own runner has."""

from pathlib import Path

import pytest

from armsdk.workflow.tools.stock_runner import scratch_warning
from tests.helpers import read_json

MODEL = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1)
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x):
        y = self.first(x).relu()
        return self.head(y + self.second(y).relu())

model, inputs = Net().eval(), (torch.randn(1, 3, 112, 112),)
"""


def test_only_more_than_384_kib_is_warned_of_with_both_sizes():
    assert scratch_warning([]) is scratch_warning([0, 393_216]) is None
    assert all(size in scratch_warning([16, 393_232]) for size in ("393232", "393216"))


@pytest.mark.slow
def test_lower_warns_and_its_advice_works(cli):
    Path("net.py").write_text(MODEL)
    lower = ("lower", "net.py", "--memory-mode", "Dedicated_Sram", "-o", "net.pte")
    assert "lower with --sram-budget 384KiB" in cli(*lower).out
    assert "stock runner has 384 KiB" in cli("inspect", "net.pte").out
    assert "stock runner" not in cli(*lower, "--sram-budget", "384KiB").out
    cli("inspect", "net.pte", "--json", "facts.json")
    assert 0 < read_json("facts.json")["streams"][0]["fast_scratch_bytes"] <= 384 << 10
