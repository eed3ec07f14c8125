"""Streams with a wait dropped or a dependency raised, which the model alone would run rightly."""

from dataclasses import replace

import numpy as np
import pytest

from armsdk.lower.compile import run_vela
from armsdk.lower.compile.variant import Variant
from armsdk.npu import OrderError, run_stream
from armsdk.program.payload import read_payload
from armsdk.program.vela_npz import read_vela_npz
from armsdk.spec.npu import Family, MemoryMode, Npu
from armsdk.tosa import write_graph
from testkit.npu_trials import settings_for
from testkit.random_graphs import random_graph
from tests.lower.compile.helpers import is_exact
from tests.npu.helpers import OUTPUT, assemble, copy, disassemble, patched, payload_of, run_in

CASES = ["kws_micronet_m_u55_128", "kws_micronet_m_u65_256", "kws_micronet_m_u85_256"]
NPUS = [Npu.U55_128, Npu.U85_256]


def run(stream):
    return run_stream(stream, [bytes(tensor.size) for tensor in stream.inputs])


def dma(source, target, length=16):
    registers = {"dma_src_region": 1, "dma_dst_region": 1, "dma_length": length}
    return [registers | {"dma_src": source, "dma_dst": target}, "dma"]


def run_commands(npu, *commands):
    run_in(np.zeros(1024, np.uint8), npu, *commands)


@pytest.mark.parametrize("name", CASES)
def test_a_network_without_one_of_its_dma_waits(outside, name):
    stream = read_vela_npz(outside / name / "case.npz")
    npu, commands = read_payload(stream.payload).npu, disassemble(stream)
    first = [name for name, _ in commands].index("dma_wait")
    del commands[first]
    with pytest.raises(
        OrderError, match=r"may still be writing there\. The stream lacks a DMA wait"
    ):
        run(replace(stream, payload=payload_of(npu, assemble(npu, *commands))))


@pytest.mark.parametrize("name", CASES)
def test_a_network_whose_operations_all_overlap(outside, name):
    stream = read_vela_npz(outside / name / "case.npz")
    most = 7 if "u85" in name else 3
    with pytest.raises(OrderError, match=f"block dependency of {most} is too large"):
        run(patched(stream, block_dependency=lambda _: most))


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize(
    ("source", "target", "verbs"),
    [
        (OUTPUT, 512, "reads .* writing"),
        (512, 0, "writes .* reading"),
        (512, OUTPUT, "writes .* writing"),
    ],
)
def test_a_transfer_waits_for_the_operation_whose_memory_it_touches(npu, source, target, verbs):
    with pytest.raises(OrderError, match=f"{verbs} there. The stream lacks a kernel wait"):
        run_commands(npu, *copy(npu), *dma(source, target))
    run_commands(npu, *copy(npu), "kernel_wait", *dma(source, target))
    run_commands(npu, *copy(npu), *dma(512, 600))


def test_transfers_that_the_queue_has_pushed_out_are_complete():
    def after(count, npu):
        run_commands(npu, *dma(512, 0), *dma(600, 700) * count, *copy(npu))

    after(1, Npu.U55_128)
    after(4, Npu.U85_256)
    with pytest.raises(OrderError):
        after(3, Npu.U85_256)


@pytest.mark.parametrize("npu", NPUS)
def test_maps_that_interleave_do_not_overlap(npu):
    halves = {"ofm_stride_x": 8, "ofm_stride_y": 16}
    run_commands(npu, *copy(npu, **halves), *dma(OUTPUT + 4, 512, 4))
    with pytest.raises(OrderError):
        run_commands(npu, *copy(npu, **halves), *dma(OUTPUT + 4, 512, 5))


@pytest.mark.parametrize("npu", NPUS)
def test_an_operation_may_overlap_the_blocks_that_it_does_not_yet_read(npu):
    def run_pair(dependency):
        second = copy(npu, (6, 2, 4), ifm_base0=OUTPUT, ofm_base0=512, block_dependency=dependency)
        run_commands(npu, *copy(npu, (6, 2, 4)), *second)

    run_pair(2)  # Each has three blocks.
    with pytest.raises(OrderError):
        run_pair(3)


def test_velas_own_overlap_after_a_transpose_is_found_and_taken_back():
    graph = random_graph("network", 46, Family.U55).graph
    settings = replace(settings_for(Npu.U55_128, MemoryMode.SHARED_SRAM), optimise="Size")
    with pytest.raises(OrderError, match="block dependency of 1"):
        run(run_vela(write_graph(graph), settings).stream)
    mended = Variant(graph).compile(settings)
    assert mended.is_reordered
    assert is_exact(mended.stream, graph)
