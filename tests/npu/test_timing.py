"""What the timing model must do for any stream. test_fvp_runs.py holds it to measurements."""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.boards import load_board
from armsdk.boards.timing import memory_timings, npu_clock_hz
from armsdk.lower.compile import run_vela
from armsdk.npu.overlaps import safely_ordered
from armsdk.npu.sequencer import read_operations
from armsdk.npu.timing import Memories, estimate, estimate_stream
from armsdk.npu.timing.layers import convolution_cycles, depthwise_cycles
from armsdk.program.loads import Load
from armsdk.program.payload import read_payload, with_commands
from armsdk.program.vela_npz import read_vela_npz
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tosa import write_graph
from testkit.npu_trials import settings_for
from testkit.random_graphs import random_graph
from tests.npu.helpers import assemble, copy, payload_of

TIMINGS = memory_timings(load_board("corstone-300"))
SHARED = Memories.of(TIMINGS, MemoryMode.SHARED_SRAM)


def with_external(**changes):
    return SHARED._replace(timings=TIMINGS._replace(external=TIMINGS.external._replace(**changes)))


@pytest.fixture
def network(outside):
    return read_vela_npz(outside / "kws_micronet_m_u55_128" / "case.npz")


def test_slower_memory_takes_longer(network):
    cycles = estimate_stream(network, SHARED).cycles
    assert estimate_stream(network, Memories.of(TIMINGS, MemoryMode.SRAM_ONLY)).cycles < cycles
    assert estimate_stream(network, with_external(read_latency=2000)).cycles > 2 * cycles
    assert estimate_stream(network, with_external(bandwidth_cap=2)).cycles > 2 * cycles


@pytest.mark.parametrize("npu", [Npu.U55_64, Npu.U65_512, Npu.U85_256, Npu.U85_2048])
@pytest.mark.parametrize("seed", range(3))
def test_no_job_is_faster_than_its_busiest_unit(npu, seed):
    graph = write_graph(random_graph("conv", seed, npu.family).graph)
    found = run_vela(graph, settings_for(npu, MemoryMode.SRAM_ONLY)).estimate
    total = Load.sum(found.loads.values())
    assert found.cycles == total.cycles == sum(load.cycles for _, load in found.interrupts)
    assert found.cycles > max(total.mac_cycles, total.output_cycles, total.sram_cycles)


def test_a_transfer_runs_beside_an_operation_unless_a_wait_parts_them():
    npu = Npu.U55_128
    places = {"dma_src_region": 0, "dma_dst_region": 1, "dma_src": 0, "dma_dst": 1 << 20}
    transfer, work = [places | {"dma_length": 4096}, "dma"], copy(npu, (32, 32, 16))

    def cycles(*commands):
        return estimate(npu, read_operations(npu, assemble(npu, *commands, "stop")), SHARED).cycles

    assert cycles(*transfer, *work) < 1.1 * max(cycles(*transfer), cycles(*work))
    assert cycles(*transfer, "dma_wait", *work) > 0.95 * (cycles(*transfer) + cycles(*work))


def test_a_stream_that_cannot_be_read_has_no_estimate(network):
    damaged = replace(network, payload=payload_of(Npu.U55_128, bytes.fromhex("ff030000")))
    assert estimate_stream(damaged, SHARED) is None


def test_layers_take_the_mac_cycles_that_an_fpga_counted():
    assert (
        convolution_cycles(Npu.U85_1024, (1, 32, 32, 96), (3, 3), 64) == 32 * 32 * 96 * 576 / 1024
    )
    assert depthwise_cycles(Npu.U85_1024, (1, 56, 56, 144), (3, 3)) == 31_752


@pytest.mark.parametrize(("board", "megahertz"), [("corstone-300", 32), ("renesas-ra8p1", 500)])
def test_a_chips_npu_has_a_clock_of_its_own(board, megahertz):
    assert npu_clock_hz(load_board(board)) == megahertz * 10**6


def test_a_chips_slow_flash_gives_no_more_than_its_bandwidth(network):
    memories = Memories.of(memory_timings(load_board("himax-wiseeye2")), MemoryMode.SHARED_SRAM)
    bytes_in_a_cycle = 8 * 0.015625
    total = Load.sum(estimate_stream(network, memories).loads.values())
    assert total.cycles > total.external_read / bytes_in_a_cycle


@pytest.mark.parametrize("name", ["tiny_cnn_u55_128", "kws_cnn_small_u85_256"])
def test_damaged_commands_give_an_estimate_or_none(outside, name):
    stream = read_vela_npz(outside / name / "case.npz")
    commands, random = read_payload(stream.payload).commands, np.random.default_rng(0)
    for _ in range(150):
        words = np.frombuffer(commands, "<u2").copy()
        places = random.integers(len(words) // 2, size=3) * 2 + 1  # Values, and not codes.
        words[places] = random.choice([0, 1, 7, 0x100, 0x7FFF, 0x8000, 0xFFFF], 3)
        damaged = replace(stream, payload=with_commands(stream.payload, words.tobytes()))
        found = estimate_stream(safely_ordered(damaged), SHARED)
        assert found is None or found.cycles > 0
