import pytest
import torch
from torch import nn

import armsdk
from armsdk.tosa import DType, read_graph
from testkit.models import build_case, group_spread, normal
from tests.lower.quantize.helpers import deploy, every_board


class Branches(nn.Module):
    """Precisions meet at a shared input, a concatenation, a residual sum, views and a pool."""

    def __init__(self):
        super().__init__()
        self.sides = nn.ModuleList(nn.Conv2d(4, 4, 3, padding=1) for _ in range(2))
        self.block = nn.Sequential(nn.Conv2d(8, 8, 1), nn.ReLU(), nn.Conv2d(8, 8, 1))
        self.block2 = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 1), nn.Sigmoid())
        self.head = nn.Linear(8 * 4 * 4, 16)

    def forward(self, x):
        x = torch.cat([side(x) for side in self.sides], 1)
        return self.head(self.block2(x + self.block(x)).flatten(1))


ALL = ["loss", "uncalibrated"]
LAYERS = {"sides.0", "sides.1", "block.0", "block.2", "block2.1", "head"}


def layers_at_16_bits(case, folder, **options):
    graph = armsdk.lower_to_tosa(
        case.module, "int", inputs=case.calibration[0], build_dir=folder, allow=ALL, **options
    )
    convolutions = [op for op in read_graph(graph).operators if op.kind == "CONV2D"]
    assert {op.module for op in convolutions} == LAYERS
    return {op.module for op in convolutions if op.inputs[0].dtype is DType.INT16}


@pytest.fixture
def branches():
    return build_case(Branches, normal(1, 4, 8, 8))


@pytest.mark.parametrize(
    ("precision", "modules", "expected"),
    [
        ("int8", {"block": "a16w8"}, {"block.0", "block.2"}),
        ("int8", {"sides": "a16w8", "sides.1": "int8", "head": "a16w8"}, {"sides.0", "head"}),
        ("a16w8", {"block.2": "int8", "block2": "int8"}, LAYERS - {"block.2", "block2.1"}),
    ],
)
def test_only_the_named_modules_change(branches, precision, modules, expected, tmp_path):
    options = {"precision": precision, "module_precision": modules}
    assert layers_at_16_bits(branches, tmp_path, **options) == expected


@every_board
@pytest.mark.parametrize("modules", [("sides.0", "block.1", "block2.0"), ("block", "head")])
def test_borders_are_rescaled_on_the_npu(branches, modules, board, tmp_path):
    precisions = dict.fromkeys(modules, "a16w8")
    deployed = deploy(*branches, tmp_path, board=board, module_precision=precisions)
    assert deployed.report.outputs[0].sqnr_db > 35


def test_16_bits_for_the_sensitive_layer_recover_the_accuracy(tmp_path):
    def make():
        return nn.Sequential(nn.GroupNorm(4, 8), nn.Conv2d(8, 32, 3), nn.Conv2d(32, 8, 3))

    case = build_case(make, group_spread(8, 12, groups=4))
    # Unnamed, a norm of such uneven groups would run on the CPU.
    narrow = deploy(*case, tmp_path, module_precision={"0": "int8"}).report
    wide = deploy(*case, tmp_path, precision="a16w8").report
    mixed_run = deploy(*case, tmp_path, module_precision={"0": "a16w8"})
    mixed = mixed_run.report

    assert mixed.outputs[0].sqnr_db > narrow.outputs[0].sqnr_db + 15
    ports = (*mixed_run.program.inputs, *mixed_run.program.outputs)
    assert [port.quantization.maximum for port in ports] == [32767, 127]
    assert mixed.npu_cycles_estimate < wide.npu_cycles_estimate


def test_a_16_bit_head_gives_a_16_bit_output_through_a_view(tmp_path):
    def make():
        return nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8), nn.Flatten(0))

    case = build_case(make, normal(2, 8))
    program = deploy(*case, tmp_path, module_precision={"1": "a16w8"}).program
    assert [port.quantization.maximum for port in (*program.inputs, *program.outputs)] == [
        127,
        32767,
    ]


def test_a_misspelt_module_is_refused(branches, tmp_path):
    with pytest.raises(armsdk.InputError, match=r"Unknown module 'haed'\. Did you mean 'head'"):
        layers_at_16_bits(branches, tmp_path, module_precision={"haed": "a16w8"})
