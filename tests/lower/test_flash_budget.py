import re
from pathlib import Path

import pytest
import torch
from torch import nn

from armsdk.boards import load_board
from armsdk.errors import InputError
from armsdk.lower.flash_budget import flash_bytes
from armsdk.lower.pipeline import lower
from armsdk.lower.source import Source
from armsdk.npu.sequencer import read_operations
from armsdk.program.payload import read_payload
from armsdk.spec.options import LowerOptions
from tests.lower.helpers import U55, U85, as_arrays, exported, lower_and_run, normal_samples, seeded

SAMPLES = normal_samples((1, 96), count=48)
BOARD = load_board(U55)


def network():
    return seeded(lambda: nn.Sequential(nn.Linear(96, 192), nn.ReLU(), nn.Linear(192, 16)))


def test_a_budget_is_met_and_its_cost_is_told(tmp_path):
    outcome = lower_and_run(network(), SAMPLES, tmp_path, flash_budget=18_000)
    lowered = outcome.lowered
    assert 16_500 < flash_bytes(lowered, BOARD) <= 18_000
    assert 18 < outcome.sqnr_db < 35
    (chosen,) = (point for point in lowered.sizes if point.chosen)
    assert (chosen.flash_bytes, chosen.is_compiled) == (flash_bytes(lowered, BOARD), True)
    assert lowered.sizes[0].sqnr_db < chosen.sqnr_db < lowered.sizes[-1].sqnr_db
    assert any("Coarser weights bring the flash from" in note for note in lowered.notes)


def lowered_with(budget, board=BOARD):
    source = Source.for_npu(exported(network(), SAMPLES), as_arrays(SAMPLES), board.npu.name)
    return lower(source, board, LowerOptions(tune=False, goal=None, flash_budget=budget), Path())


def test_a_refusal_names_a_size_that_can_be_met():
    with pytest.raises(InputError, match="cannot fit 3,000 bytes") as refusal:
        lowered_with(3000)
    least = int(re.search(r"least is ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    assert 8000 < flash_bytes(lowered_with(least), BOARD) <= least < 18_000


def test_coarser_weights_are_tried_before_a_board_is_called_too_small(tmp_path):
    file = tmp_path / "small.toml"
    file.write_text(
        'extends = "corstone-300"\n[npu]\nmemory_modes = ["Shared_Sram"]\n'
        f'[memory.{BOARD.placement.external}]\nsize = "18KiB"\n'
    )
    board = load_board(file)
    lowered = lowered_with(None, board)
    assert flash_bytes(lowered, board) <= 18 << 10
    assert any("Coarser weights" in note for note in lowered.notes)


def nearly_sparse():
    layer = nn.Conv2d(128, 32, 3)
    layer.weight.data *= torch.tensor([1, 0.08, 0.08, 1]).repeat(32)[:, None, None]
    return layer


def test_an_ethos_u85_gets_two_of_four_weights_where_that_saves_cycles(tmp_path):
    samples = normal_samples((1, 128, 10, 10), count=16)
    outcome = lower_and_run(seeded(nearly_sparse), samples, tmp_path, U85, flash_budget=15_000)
    assert any("keep two of each four" in note for note in outcome.lowered.notes)
    payload = read_payload(outcome.program.delegates[0].stream.payload)
    operations = read_operations(payload.npu, payload.commands)
    assert {op.is_sparse for op in operations if getattr(op, "weights", ())} == {True}
    assert outcome.sqnr_db > 15


class FourBits(nn.Module):
    """As quantization-aware training leaves a layer."""

    def __init__(self, most):
        super().__init__()
        self.register_buffer("codes", torch.randint(-most, most + 1, (192, 96), dtype=torch.int8))
        self.register_buffer("scales", torch.full((192,), 0.1 / most))
        self.register_buffer("zeros", torch.zeros(192, dtype=torch.int64))
        self.most = most

    def forward(self, x):
        ops = torch.ops.quantized_decomposed

        def rounded(values):
            grid = (0.03, 0, -128, 127, torch.int8)
            return ops.dequantize_per_tensor(ops.quantize_per_tensor(values, *grid), *grid)

        limits = (-self.most, self.most, torch.int8)
        weight = ops.dequantize_per_channel(self.codes, self.scales, self.zeros, 0, *limits)
        return rounded(nn.functional.linear(rounded(x), weight))


def test_weights_that_come_with_four_bits_are_kept(tmp_path):
    outcome = lower_and_run(seeded(lambda: FourBits(7)), SAMPLES[:2], tmp_path)
    (layer,) = (op for op in outcome.tosa_operators if op.kind == "CONV2D")
    assert (layer.inputs[1].data.min(), layer.inputs[1].data.max()) == (-7, 7)
    assert flash_bytes(outcome.lowered, BOARD) < 0.7 * 192 * 96
