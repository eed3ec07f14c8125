"""Faults of Arm's own passes."""

import pytest
import torch
from torch import nn

from tests.lower.helpers import IMAGE, U55, U85, Function, lower_and_run, normal_samples, seeded


def lower_complement(folder):
    conv = seeded(lambda: nn.Conv2d(4, 4, 1))
    model = Function(lambda self, x: 1 - self.conv(x).sigmoid(), conv=conv)
    return lower_and_run(model, normal_samples(IMAGE), folder)


def test_transpose_survives_a_constant_first_operand(tmp_path):
    assert lower_complement(tmp_path).sqnr_db > 40


def test_transpose_inside_an_elementwise_region_survives(tmp_path):
    def forward(self, x):
        y = self.conv(x).tanh()
        return self.conv(torch.cat([y.permute(0, 3, 1, 2), y], 2))

    model = Function(forward, conv=seeded(lambda: nn.Conv2d(4, 4, 1)))
    assert lower_and_run(model, normal_samples((1, 4, 4, 4)), tmp_path).sqnr_db > 30


@pytest.mark.parametrize("precision", ["int8", "a16w8"])
def test_relu_survives_a_scale_with_negative_codes(precision, tmp_path):
    conv = seeded(lambda: nn.Conv2d(4, 4, 1))
    model = Function(lambda self, x: torch.cat([self.conv(x).relu(), x], 1), conv=conv)
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, precision=precision)
    assert outcome.actual[0][:, :, :4].min() == 0
    assert outcome.sqnr_db > 35


@pytest.mark.parametrize(("board", "precision"), [(U55, "int8"), (U85, "a16w8")])
@pytest.mark.parametrize("operator", [torch.neg, lambda x: x.movedim(1, 3)], ids=["neg", "movedim"])
def test_codes_are_rescaled_between_scales_that_others_share(operator, board, precision, tmp_path):
    def forward(self, x, y, z):
        return torch.cat([operator(x).flatten(1), y], 1), torch.cat([x.flatten(1), z], 1)

    samples = [(x, 3 * y + 4, 2 * z - 2) for x, y, z in normal_samples(IMAGE, (1, 8), (1, 8))]
    options = {"precision": precision, "require_npu": True}
    assert lower_and_run(Function(forward), samples, tmp_path, board, **options).sqnr_db > 30


@pytest.mark.parametrize(("board", "precision"), [(U55, "int8"), (U85, "a16w8")])
def test_equal_calls_with_different_scales_stay_apart(board, precision, tmp_path):
    def forward(self, x):
        calls = (torch.sin, torch.square, torch.abs, lambda x: x.sum(1, True), self.conv)
        return [y for call in calls for y in (call(x), torch.cat([call(x), 9 * x[:, :1]], 1))]

    model = Function(forward, conv=seeded(lambda: nn.Conv2d(4, 4, 1)))
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, board, precision=precision)
    assert outcome.sqnr_db > 20


def test_16_bit_residual_needs_no_repair(tmp_path):
    def forward(self, x):
        y = self.first(x)
        return y + self.second(y)

    model = seeded(lambda: Function(forward, first=nn.Conv2d(4, 4, 3), second=nn.Conv2d(4, 4, 1)))
    outcome = lower_and_run(model, normal_samples(IMAGE), tmp_path, precision="a16w8")
    assert outcome.lowered.delegates[0].repairs == ()
    assert outcome.sqnr_db > 40


@pytest.mark.parametrize(("precision", "ratio"), [("a16w8", 1e6), ("int8", 1e8)])
@pytest.mark.parametrize("operator", [torch.maximum, torch.minimum])
def test_operands_of_very_unequal_scales_do_not_overflow(operator, precision, ratio, tmp_path):
    samples = [(x * ratio, y) for x, y in normal_samples(IMAGE, IMAGE)]
    model = Function(lambda self, x, y: operator(x, y))
    assert lower_and_run(model, samples, tmp_path, U85, precision=precision).sqnr_db > 30


def test_remainder_of_two_tensors_stays_on_the_cpu(tmp_path):
    model = Function(lambda self, x, y: torch.remainder(x, y))
    samples = [(x * 3, y.abs() + 1) for x, y in normal_samples(IMAGE, IMAGE)]
    outcome = lower_and_run(model, samples, tmp_path, U85, precision="a16w8")
    assert "remainder" in outcome.steps
    assert outcome.sqnr_db > 60
