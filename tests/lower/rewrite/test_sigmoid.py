import torch
from torch import nn

import armsdk
from armsdk.tosa import read_graph
from testkit.models import CASES, Elementwise, build_case, normal, uniform
from tests.lower.quantize.helpers import (
    deploy,
    every_board_and_precision,
)

# An int16 table interpolates between knots 128 codes apart.
TABLE_STEPS = {"int8": 0.501, "a16w8": 1.5}
DECOMPOSED_STEPS = {"int8": 3, "a16w8": 8}
DECOMPOSED_DB = {"int8": 45, "a16w8": 72}


def count_tables(model, calibration, folder, **options):
    graph = armsdk.lower_to_tosa(
        model, "int", inputs=calibration, calibration=calibration, build_dir=folder, **options
    )
    return sum(operator.kind == "TABLE" for operator in read_graph(graph).operators)


def deploy_on_every_code(folder, bound=8.0, **options):
    """The last input steps by less than a code, from below the range to above it."""
    sweep = torch.linspace(-1.1 * bound, 1.1 * bound, 72 * 1024).view(1, 72, 1024)
    case = build_case(nn.Sigmoid, uniform(*sweep.shape, bound=bound))
    deployed = deploy(case.module, case.calibration[:2], [(sweep,)], folder, **options)
    grid = deployed.program.inputs[0].quantization
    codes = (sweep / grid.scale + grid.zero_point).round().clamp(grid.minimum, grid.maximum)
    assert len(codes.unique()) == grid.maximum - grid.minimum + 1
    return deployed


@every_board_and_precision
def test_the_table_is_right_on_every_code(board, precision, tmp_path):
    deployed = deploy_on_every_code(tmp_path, board=board, precision=precision)
    assert deployed.errors_in_steps().max() <= TABLE_STEPS[precision]


@every_board_and_precision
def test_the_decomposition_is_right_on_every_code(board, precision, tmp_path):
    deployed = deploy_on_every_code(tmp_path, board=board, precision=precision, sigmoid="decompose")
    assert deployed.errors_in_steps().max() <= DECOMPOSED_STEPS[precision]
    assert deployed.sqnr_db() >= DECOMPOSED_DB[precision]


def test_the_pieces_are_not_folded_back_into_one_table(tmp_path):
    table, pieces = (
        deploy(*CASES["sigmoid_8"](), tmp_path, sigmoid=form).report
        for form in ("table", "decompose")
    )
    assert pieces.npu_cycles_estimate > 2 * table.npu_cycles_estimate


def test_the_16_bit_table_reaches_90_db(tmp_path):
    assert deploy(*CASES["sigmoid_8"](), tmp_path, precision="a16w8").sqnr_db() >= 90


def test_auto_clamps_an_input_that_is_too_wide_for_a_table(tmp_path):
    wide = {"bound": 500.0, "precision": "a16w8"}
    auto = deploy_on_every_code(tmp_path, **wide)
    table = deploy_on_every_code(tmp_path, sigmoid="table", **wide)

    assert auto.errors_in_steps().max() <= DECOMPOSED_STEPS["a16w8"]
    assert table.errors_in_steps().max() > 500


def test_a_wide_tensor_keeps_its_range_beside_its_tanh(tmp_path):
    case = build_case(
        lambda: Elementwise(lambda x: x.tanh() + x / 300), uniform(1, 4096, bound=300)
    )
    assert deploy(*case, tmp_path, precision="a16w8").sqnr_db() >= 65


def test_the_gates_of_a_recurrent_layer_are_decomposed_too(tmp_path):
    class Gated(nn.GRU):
        def forward(self, x):
            return super().forward(x)[0]

    model, calibration, _ = build_case(lambda: Gated(4, 4), normal(1, 1, 4))
    assert count_tables(model, calibration, tmp_path, sigmoid="decompose") == 2 * 3 + 1
