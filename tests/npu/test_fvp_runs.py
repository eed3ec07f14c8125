"""The NPU model and the timing model against runs that others made on a real Corstone-320 FVP."""

import csv
import zlib

import pytest

from armsdk.boards.timing import MemoryTimings, Timing
from armsdk.npu import run_stream
from armsdk.npu.timing import Memories, estimate_stream
from armsdk.program.loads import Load
from armsdk.spec.npu import MemoryMode
from armsdk.tflite.compiled import compiled_program
from armsdk.tflite.flatbuffer import read_tflite

TIMED = ["ad_medium_int8", "kws_micronet_m", "rnnoise_INT8", "yolo-fastest_192_face_v4"]
ADAPTERS = MemoryTimings(
    Timing(8, 8, 0, 16, 16, 3999, 1, 4000), Timing(24, 12, 0, 250, 125, 4000, 1000, 2344)
)


def rows(folder, table, **wanted):
    with (folder / f"{table}.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def program_of(folder, name):
    file = read_tflite((folder / "streams" / f"{name}_vela.tflite").read_bytes())
    return compiled_program(file, MemoryMode.DEDICATED_SRAM)


def study_inputs(sizes):
    state = 1
    for size in sizes:
        data = bytearray(size)
        for index in range(size):
            state = (state * 6364136223846793005 + 1) % (1 << 64)
            data[index] = state >> 32 & 255
        yield bytes(data)


@pytest.mark.parametrize("name", [*TIMED, "vww4_128_128_INT8"])
def test_outputs_have_the_fvps_checksums(measured, name):
    program = program_of(measured, name)
    (call,) = program.delegates
    ports = [port.tensor for port in program.inputs]
    values = dict(zip([x.buffer for x in ports], study_inputs(x.size for x in ports), strict=True))
    outputs = run_stream(call.stream, [values[tensor.buffer] for tensor in call.inputs])
    values = dict(zip([tensor.buffer for tensor in call.outputs], outputs, strict=True))
    found = [f"{zlib.crc32(values[port.tensor.buffer]):08X}" for port in program.outputs]
    assert found == [row["crc32"] for row in rows(measured, "crcs", model=name)]


@pytest.mark.parametrize("name", TIMED)
def test_cycles_and_traffic_are_near_the_fvps_counters(measured, name):
    (run,) = rows(measured, "networks", series="main", model=name, npu="u85", macs="256")
    memories = Memories.of(ADAPTERS, MemoryMode.DEDICATED_SRAM)
    (call,) = program_of(measured, name).delegates
    total = Load.sum(estimate_stream(call.stream, memories).loads.values())
    assert total.cycles == pytest.approx(int(run["active_cycles"]), rel=0.12)
    for counter in "sram_read", "sram_write", "ext_write":
        field = counter.replace("ext_", "external_").replace("write", "written")
        assert getattr(total, field) / 16 == pytest.approx(
            int(run[f"{counter}_beats"]), rel=0.05, abs=1
        )
