"""What a .pte needs that ExecuTorch's own runner lacks."""

from pathlib import Path

import pytest

from armsdk.generate.kernels.registry import BINDERS
from armsdk.program.plan import KernelCall
from armsdk.program.stock_runner import MISSING_KERNELS, stock_warnings
from armsdk.spec.npu import MemoryMode, Npu
from tests.generate.programs import delegate, program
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


def warnings_for(npu, size):
    call = delegate(0, [], [], 0, npu=npu, fast_scratch=size)
    return " ".join(stock_warnings(program([], [call], [], npu, MemoryMode.DEDICATED_SRAM)))


def test_more_fast_scratch_than_it_has_is_warned_of_with_both_ways_out():
    assert warnings_for(Npu.U85_256, 393_216) == warnings_for(Npu.U65_256, 0) == ""
    said = warnings_for(Npu.U85_256, 393_232)
    assert all(x in said for x in ("393232", "393216", "--sram-budget", "Dedicated_Sram_385KB"))
    assert "has none unless you build it with" in warnings_for(Npu.U65_256, 16)


def test_the_kernels_that_executorch_lacks_are_known_and_named():
    from executorch.runtime import Runtime

    ours = {f"{name}.{x}" for name, forms in BINDERS.items() for x in forms if "aten::" in name}
    assert ours - Runtime.get().operator_registry.operator_names == MISSING_KERNELS
    calls = [KernelCall(f"aten::{name}", "out", (), ()) for name in ("cumprod", "add")]
    assert "no kernel for aten::cumprod.out." in stock_warnings(program([], calls, []))[0]


@pytest.mark.slow
def test_lower_warns_and_its_advice_works(cli):
    Path("net.py").write_text(MODEL)
    lower = ("lower", "net.py", "--memory-mode", "Dedicated_Sram", "-o", "net.pte")
    lower += ("--allow", "uncalibrated")
    assert "lower with --sram-budget 384KiB" in cli(*lower).out
    assert "stock runner has 384 KiB" in cli("inspect", "net.pte").out
    assert "stock runner" not in cli(*lower, "--sram-budget", "384KiB").out
    cli("inspect", "net.pte", "--json", "facts.json")
    assert 0 < read_json("facts.json")["streams"][0]["fast_scratch_bytes"] <= 384 << 10
