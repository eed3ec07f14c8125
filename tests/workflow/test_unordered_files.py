"""A compiled file whose stream leaves accesses unordered."""

from dataclasses import replace

import pytest

import armsdk
from armsdk.boards import load_board
from armsdk.lower.compile import VelaSettings, run_vela
from armsdk.program.payload import read_payload, with_commands
from armsdk.program.writer import write_program
from armsdk.spec.npu import Family, MemoryMode
from armsdk.tosa import write_graph
from testkit.random_graphs import random_graph
from tests.lower.compile.helpers import chain
from tests.npu.helpers import patched

BOARD = load_board("corstone-300")


def deploy(folder, graph, compiled):
    (folder / "model.pte").write_bytes(write_program(chain([graph], [compiled], BOARD)))
    return armsdk.deploy_model(folder / "model.pte", board=BOARD.name, build_dir=folder / "build")


@pytest.fixture(scope="module")
def after_a_transpose():
    graph = random_graph("network", 46, Family.U55).graph
    settings = replace(VelaSettings.for_board(BOARD, MemoryMode.SHARED_SRAM), optimise="Size")
    return graph, run_vela(write_graph(graph), settings)


def test_velas_known_fault_is_mended_in_the_firmware_with_a_warning(tmp_path, after_a_transpose):
    report = deploy(tmp_path, *after_a_transpose)
    assert report.device_outputs
    assert any("before all of it is written" in warning for warning in report.warnings)


def test_a_dropped_wait_stops_the_run(tmp_path, after_a_transpose):
    graph, compiled = after_a_transpose
    commands = read_payload(patched(compiled.stream, dma_wait=lambda _: 1).payload).commands
    stream = replace(compiled.stream, payload=with_commands(compiled.stream.payload, commands))
    damaged = replace(compiled, stream=stream)
    with pytest.raises(armsdk.DeviceError, match="lacks a DMA wait"):
        deploy(tmp_path, graph, damaged)
