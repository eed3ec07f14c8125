"""Branches and loops get the rewrites and the corrected passes of any other model."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop

from armsdk.errors import InputError
from armsdk.lower.prepare import prepare_model
from tests.lower.helpers import (
    IMAGE,
    U55,
    U85,
    Function,
    exported,
    lower_and_run,
    normal_samples,
    seeded,
)

# Each sample takes the other branch than the one before.
SAMPLES = [((x.abs() + 0.5) * (-1) ** i,) for i, (x,) in enumerate(normal_samples(IMAGE))]


@pytest.mark.parametrize(("board", "on_cpu"), [(U55, {"aten::gt", "aten::where"}), (U85, set())])
def test_both_sides_of_a_branch_run_on_the_npu(board, on_cpu, tmp_path):
    def forward(self, x):
        sides = lambda x: 1 - self.conv(x.log()).sigmoid(), lambda x: F.softplus(x).relu_()
        return torch.cond(x.mean() > 0, *sides, (x,))

    model = Function(forward, conv=seeded(lambda: nn.Conv2d(4, 4, 1)))
    outcome = lower_and_run(model, SAMPLES, tmp_path, board)
    assert {operator.name for operator in outcome.lowered.cpu_operators} == on_cpu
    assert any("Both sides of the torch.cond" in note for note in outcome.lowered.notes)
    assert outcome.sqnr_db > 30


def test_a_branch_that_no_sample_takes_does_not_cost_the_other_its_range(tmp_path):
    model = Function(lambda _, x: torch.cond(x.mean() > 0, torch.tanh, lambda x: x * 1e3, (x,)))
    assert lower_and_run(model, SAMPLES[::2], tmp_path, U85).sqnr_db > 35


def counted(_, x):
    def step(index, x):
        return index + 1, torch.cond(x.sum() > 0, torch.sin, torch.cos, (x + index,))

    return while_loop(lambda index, x: index < 3, step, (torch.tensor(0), x))[1]


@pytest.mark.parametrize(
    "forward",
    [
        counted,
        lambda _, x: scan(lambda h, row: ((h + row).tanh(), h * 2), torch.zeros(8, 6), x[0]),
        lambda _, x: map_rows(lambda row, other: row.relu() + other, x[0], x[0, 0] * 2),
    ],
)
def test_a_loop_of_fixed_length_is_unrolled(forward):
    model = Function(forward)
    flat = prepare_model(exported(model, SAMPLES))
    assert not any(isinstance(x.target, torch._ops.HigherOrderOperator) for x in flat.graph.nodes)
    for sample in SAMPLES[:2]:
        expected = torch.utils._pytree.tree_leaves(model(*sample))
        torch.testing.assert_close(list(flat(*sample)), expected)


def test_a_loop_that_the_data_ends_is_refused_with_a_way_out(tmp_path):
    model = Function(
        lambda _, x: while_loop(lambda x: x.amax() < 9, lambda x: (x.abs() * 2,), (x,))
    )
    with pytest.raises(InputError, match=r"while_loop \(helpers.py:\d+\).*fixed number of steps"):
        lower_and_run(model, SAMPLES, tmp_path, U85)
