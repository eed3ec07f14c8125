"""Vendors' boards: what is built for them, and how the simulator stands in."""

import subprocess
from pathlib import Path

import pytest

from armsdk.boards import builtin_board_names, load_board
from armsdk.lower.compile.vela import VelaSettings, run_vela
from armsdk.memory import plan_memory
from armsdk.sim.qemu import check_board
from armsdk.tosa import Builder, DType, write_graph
from tests.generate.programs import one_delegate
from tests.generate.test_build import check_on_simulator

PROFILES = [name for name in builtin_board_names() if load_board(name).is_profile]
# One whose weights come through the SRAM port, and one that is neither secure nor privileged.
UNUSUAL = ("alif-ensemble-e7", "nxp-imx93")


@pytest.mark.parametrize("name", PROFILES)
def test_vela_takes_the_profile_and_its_stand_in_has_the_same_room(name):
    board = load_board(name)
    stand_in, mode = board.for_runner("sim"), board.memory_modes[0]
    check_board(stand_in)
    builder = Builder()
    graph = builder.finish(
        builder.transpose(builder.input(DType.INT8, (1, 4, 2, 16)), (0, 2, 1, 3))
    )
    assert run_vela(write_graph(graph), VelaSettings.for_board(board, mode)).cycles_estimate > 0
    program = one_delegate(board.npu.name, mode)
    assert plan_memory(program, board).usage == plan_memory(program, stand_in).usage


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n not in UNUSUAL)) for n in PROFILES]
)
def test_its_streams_run_on_the_simulator(name, tmp_path):
    board = load_board(name)
    check_on_simulator(board.for_runner("sim"), board.memory_modes[0], tmp_path)


def test_build_gives_a_library_for_the_real_addresses_and_deploy_says_what_ran(cli, outside):
    model = outside / "pte_add_u55_128/model.pte"
    target = ("--board", "alif-ensemble-e7-he", "--build-dir", "out")
    assert "libmodel.a" in cli("build", model, *target).out
    symbols = subprocess.check_output(["arm-none-eabi-nm", "out/libmodel.a"], text=True)
    assert " T model_run" in symbols
    assert " T armsdk_npu_irq_handler" in symbols
    assert "Reset_Handler" not in symbols
    assert "model_input_1" in Path("out/model/model.h").read_text()
    assert ".base = 0x400E1000" in Path("out/model/model.c").read_text()
    assert "0x20000000u + 0x58800000u" in Path("out/model/model.c").read_text()

    assert "Nothing else of the board was simulated" in cli("deploy", model, *target).out
    assert not Path("out/libmodel.a").exists()  # Its sources and header are gone.
