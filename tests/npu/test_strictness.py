"""A faulty stream is an error that says what and where, and an unknown feature is refused."""

import contextlib
import struct
from dataclasses import replace

import numpy as np
import pytest

from armsdk.errors import InputError
from armsdk.lower.compile.vela import run_vela
from armsdk.npu import (
    BusError,
    NotModelledError,
    ParseError,
    StreamError,
    UnwrittenReadError,
    execute,
    run_stream,
)
from armsdk.program.payload import read_payload
from armsdk.spec.npu import Npu
from armsdk.tosa import write_graph
from testkit.npu_trials import settings_for
from testkit.random_graphs import random_graph
from tests.npu.helpers import OUTPUT, assemble, copy, disassemble, payload_of, stream_of

U55, U65, U85 = Npu.U55_128, Npu.U65_256, Npu.U85_256
DATA = bytes(range(16))
both_families = pytest.mark.parametrize("npu", [U55, U85])


def run(npu, *commands):
    return run_stream(stream_of(npu, *commands, "stop"), [DATA])


def dma(source, target, length, source_region=1, target_region=1):
    registers = {"dma_src": source, "dma_dst": target, "dma_length": length}
    return [
        registers,
        {"dma_src_region": source_region, "dma_dst_region": target_region},
        "dma",
        "dma_wait",
    ]


@both_families
def test_the_unchanged_copy_runs(npu):
    assert run(npu, *copy(npu)) == [DATA]


@both_families
@pytest.mark.parametrize(
    ("changes", "region", "address", "message"),
    [
        ({"ofm_base0": 250}, 1, 256, "writes bytes 250 to 265 of region 1, which has 256 bytes"),
        ({"ifm_stride_y": -8}, 1, -8, "reads bytes -8 to 7 of region 1"),
        ({"ifm_region": 2}, 2, 0, "region 2, which is empty or not mapped"),
        ({"ifm_region": 5}, 5, 0, "region 5, which is empty or not mapped"),
        ({"ofm_region": 0}, 0, OUTPUT, "region 0, which is read-only"),
    ],
)
def test_bus_errors_name_the_access_and_the_command(npu, changes, region, address, message):
    registers, operation = copy(npu, **changes)
    with pytest.raises(BusError, match=message) as raised:
        run(npu, registers, operation)
    error, offset = raised.value, len(assemble(npu, registers))
    assert (error.region, error.address, error.offset) == (region, address, offset)
    assert f"(pooling at byte {offset} " in str(error)


@both_families
def test_dma_cannot_write_constants(npu):
    with pytest.raises(BusError, match="read-only"):
        run(npu, *dma(0, 0, 16, target_region=0))


@both_families
def test_reading_one_unwritten_byte_is_an_error(npu):
    with pytest.raises(UnwrittenReadError, match="byte 16 of region 1"):
        run(npu, *copy(npu, ifm_base0=1))


@both_families
def test_dma_may_move_unwritten_bytes_but_they_stay_unwritten(npu):
    assert run(npu, *dma(0, OUTPUT, 32)) == [DATA]
    with pytest.raises(UnwrittenReadError, match="byte 80 of region 1"):
        run(npu, *dma(0, 64, 32), *copy(npu, ifm_base0=72))


@both_families
def test_an_output_that_is_only_partly_written_is_an_error(npu):
    with pytest.raises(UnwrittenReadError, match="never writes byte 8 of output 0"):
        run(npu, *copy(npu, ofm_height_m1=0))


@pytest.mark.parametrize(("npu", "activation"), [(U55, 16), (U85, 4)])
def test_a_table_must_be_loaded(npu, activation):
    with pytest.raises(UnwrittenReadError, match="table memory"):
        run(npu, *copy(npu, activation=activation))


@pytest.mark.parametrize(("npu", "survives"), [(Npu.U55_64, False), (Npu.U55_128, True)])
def test_accumulators_overwrite_the_tables_of_a_small_u55(npu, survives):
    address = (24 if survives else 16) * 1024 - 2048
    load = dma(0, address, 256, source_region=0, target_region=0x103)
    looked_up = [bytes(range(128, 144))]
    assert run(npu, *load, *copy(npu, activation=16)) == looked_up
    with contextlib.nullcontext() if survives else pytest.raises(UnwrittenReadError):
        assert run(npu, *load, *copy(npu), *copy(npu, activation=16)) == looked_up


@pytest.mark.parametrize("changes", [{"ifm_precision": 0x8001}, {"acc_format": 0x10}])
def test_u85_chain_buffers_and_accumulators_start_unwritten(changes):
    with pytest.raises(UnwrittenReadError):
        run(U85, *copy(U85, **changes))


def test_u85_keeps_accumulators_for_one_block_only():
    def twice(**block):
        return run(U85, *copy(U85, acc_format=0x40, **block), *copy(U85, acc_format=0x10, **block))

    assert twice() == [bytes(range(0, 32, 2))]
    with pytest.raises(NotModelledError, match="in blocks of"):
        twice(block_height_m1=0)


@pytest.mark.parametrize(
    ("npu", "commands", "offset", "message"),
    [
        (U55, b"", 0, "without a stop"),
        (U85, assemble(U85, "irq"), 4, "without a stop"),
        (U55, assemble(U55, "irq", ("dma_src", 0))[:-2], 4, "middle of a command"),
        (U55, struct.pack("<I", 0x3FF), 0, "0x03ff is not a command"),
        (U55, assemble(U85, "resize"), 0, "not a command of the ethos-u55-128"),
        (U85, assemble(U85, "irq", "pooling"), 4, "register ofm_height_m1 before setting it"),
        (U85, assemble(U85, ("branch", 2), "stop"), 0, "branch target 2"),
        (U85, assemble(U85, ("branch", 12), "stop"), 0, "branch target 12"),
    ],
)
def test_parse_errors(npu, commands, offset, message):
    with pytest.raises(ParseError, match=message) as raised:
        execute(npu, commands, {})
    assert raised.value.offset == offset


@pytest.mark.parametrize(
    ("npu", "changes", "message"),
    [
        (U55, {"ifm_upscale": 3}, "3 is not a valid upscaling mode"),
        (U55, {"activation": 7}, "7 is not a valid activation function"),
        (U55, {"ifm_precision": 5, "ifm_base0": 1}, "not aligned"),
        (U85, {"ofm_scale": 7 << 45}, "7 is not a valid rounding mode"),
        (U85, {"ofm_precision": 0x2101}, "4 is not a valid transposition"),
    ],
)
def test_reserved_register_values_are_errors(npu, changes, message):
    with pytest.raises(ParseError, match=message):
        run(npu, *copy(npu, **changes))


@pytest.mark.parametrize(
    ("npu", "commands", "feature"),
    [
        (U55, copy(U55, kernel_stride=0x20), "4x4 parts"),
        (U55, copy(U55, acc_format=2), "floating-point accumulators"),
        (U55, copy(U55, activation=3), "built-in tanh"),
        (U55, dma(0, 64, 4, source_region=0x201), "2D and 3D DMA"),
        (U85, copy(U85, ifm_precision=0x4001), "3x1 tiles"),
        (U85, [copy(U85)[0], ("resize", 1)], "replicate"),
        (U85, [*copy(U85), ("branch", 1 << 32)], "one element"),
        (U85, [("branch", 0)], "loop that still runs after 10,000 rounds"),
        (U65, copy(U65, (65536, 65536, 65536), ifm_stride_y=0, ofm_stride_y=0), "its limit is"),
        (U85, copy(U85, (4096, 4096, 1), kernel_height_m1=4095), "kernel this large"),
    ],
)
def test_unmodelled_features_are_refused_by_name(npu, commands, feature):
    with pytest.raises(NotModelledError, match=feature):
        run(npu, *commands)


def test_inputs_must_fit_the_stream():
    stream = stream_of(U55, *copy(U55), "stop")
    with pytest.raises(InputError, match="takes 1 inputs, not 0"):
        run_stream(stream, [])
    with pytest.raises(InputError, match="is 16 bytes, not 15"):
        run_stream(stream, [DATA[1:]])
    with pytest.raises(NotModelledError, match="scratch"):
        run_stream(replace(stream, scratch_size=1 << 40), [DATA])
    with pytest.raises(StreamError, match="payload is damaged"):
        run_stream(replace(stream, payload=stream.payload[:-4]), [DATA])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("family", "npu"),
    [
        *((family, npu) for family in ("chain", "pool", "resize") for npu in (U55, U85)),
        ("conv", Npu.U65_512),
        ("depthwise", Npu.U85_1024),
        ("matmul", U85),
        ("gather_scatter", U85),
    ],
)
def test_any_changed_bit_gives_outputs_or_one_of_our_errors(family, npu):
    random = random_graph(family, 1, npu.family)
    stream = run_vela(write_graph(random.graph), settings_for(npu)).stream
    inputs = [array.tobytes() for array in random.samples[0]]
    rng = np.random.default_rng(0)
    original = disassemble(stream)
    assert assemble(npu, *original) == read_payload(stream.payload).commands
    errors = 0
    for _ in range(60):
        commands = list(original)
        for index in rng.integers(len(commands), size=2):
            name, value = commands[index]
            commands[index] = name, value ^ 1 << int(rng.integers(rng.choice([4, 16, 48])))
        try:
            run_stream(replace(stream, payload=payload_of(npu, assemble(npu, *commands))), inputs)
        except (StreamError, NotModelledError):
            errors += 1
    assert errors
