"""Ethos-U delegates: their blobs, their settings and their tensors."""

import struct

import pytest
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir._serialize._program import deserialize_pte_binary

from armsdk.errors import InputError
from armsdk.lower.compile import run_vela
from armsdk.program.delegate_blob import pack_stream, unpack_stream
from armsdk.program.delegates import memory_settings
from armsdk.program.lowered import CYCLES_SPEC, FAST_SCRATCH_SPEC
from armsdk.program.payload import read_payload
from armsdk.program.reader import read_program
from armsdk.program.stream import StreamTensor
from armsdk.spec.npu import MemoryMode, Npu
from testkit.npu_trials import settings_for
from tests.program.exports import delegated, planned, stream_for

pytestmark = pytest.mark.xdist_group("reader")


@pytest.mark.parametrize(
    ("folder", "npu", "mode"),
    [
        ("pte_add_u55_128", Npu.U55_128, MemoryMode.SHARED_SRAM),
        ("pte_add_u85_256", Npu.U85_256, MemoryMode.SHARED_SRAM),
        ("pte_add_u85_256_sram_only", Npu.U85_256, MemoryMode.SRAM_ONLY),
    ],
)
def test_files_made_elsewhere(outside, folder, npu, mode):
    data = (outside / folder / "model.pte").read_bytes()
    program = read_program(data)
    assert (program.npu, program.memory_mode) == (npu, mode)
    assert (len(program.inputs), len(program.outputs), len(program.kernels)) == (2, 1, 3)
    [blob] = deserialize_pte_binary(data).program.backend_delegate_data
    assert pack_stream(program.delegates[0].stream) == blob.data


@pytest.mark.parametrize("in_segments", [False, True])
def test_a_chain_of_delegates(in_segments):
    specs = {"compile_flags": "--memory-mode=Sram_Only", CYCLES_SPEC: "1234"}
    data = delegated([pack_stream(stream_for())] * 2, specs, extract_delegate_segments=in_segments)
    first, second = read_program(data).delegates
    assert (first.index, second.index, second.vela_cycles) == (0, 1, 1234)
    assert first.stream == stream_for()
    assert second.inputs == first.outputs


@pytest.mark.parametrize(
    ("flags", "mode", "fast_scratch"),
    [
        ("--memory-mode=Shared_Sram --arena-cache-size=999", MemoryMode.SHARED_SRAM, 0),
        ("--memory-mode Sram_Only", MemoryMode.SRAM_ONLY, 0),
        ("--memory-mode=Dedicated_Sram_256KB", MemoryMode.DEDICATED_SRAM, 256 << 10),
        ("--memory-mode=Dedicated_Sram", MemoryMode.DEDICATED_SRAM, 384 << 10),
        ("--arena-cache-size=64 --memory-mode=Dedicated_Sram_512KB", MemoryMode.DEDICATED_SRAM, 64),
        ("", MemoryMode.DEDICATED_SRAM, 384 << 10),
    ],
)
def test_memory_modes(flags, mode, fast_scratch):
    assert memory_settings({"compile_flags": flags}, Npu.U85_256, b"") == (mode, fast_scratch)


def test_a_mode_of_any_other_name_is_left_to_the_board():
    data = delegated(specs={"compile_flags": "--memory-mode=My_Mem_Mode_Parent"})
    assert read_program(data).memory_mode is MemoryMode.SHARED_SRAM
    assert read_program(data, MemoryMode.SRAM_ONLY).memory_mode is MemoryMode.SRAM_ONLY


@pytest.mark.parametrize("npu", [Npu.U65_256, Npu.U85_256])
@pytest.mark.parametrize("mode", [MemoryMode.SHARED_SRAM, MemoryMode.DEDICATED_SRAM])
def test_the_regions_in_use_decide_whatever_the_name(outside, npu, mode):
    model = (outside / "mlperf_tiny_vww" / "model.tflite").read_bytes()
    stream = run_vela(model, settings_for(npu, mode)).stream
    commands = read_payload(stream.payload).commands
    found, size = memory_settings({"compile_flags": "--memory-mode=Mine"}, npu, commands)
    assert found is (mode if mode is MemoryMode.DEDICATED_SRAM else None)
    assert stream.fast_scratch_size - 16 < size <= stream.fast_scratch_size
    misnamed, _ = memory_settings({"compile_flags": "--memory-mode=Sram_Only"}, npu, commands)
    assert misnamed is (found or MemoryMode.SRAM_ONLY)


def test_a_recorded_fast_scratch_size_wins():
    specs = {"compile_flags": "--memory-mode=Dedicated_Sram_384KB", FAST_SCRATCH_SPEC: "0"}
    assert read_program(delegated(specs=specs)).delegates[0].stream.fast_scratch_size == 0


def block(name, data=b"", external=0):
    return (
        struct.pack("<16sIB11x", name.encode(), len(data), external) + data + bytes(-len(data) % 16)
    )


def test_the_early_layout_with_four_dimensions_and_stored_scratch():
    tensors = struct.pack("<8i", 1, 1, 1, 2, 3, 1, 16, 1)
    parts = {"cmd_data": b"COP1", "weight_data": b"", "scratch_data": bytes(48)}
    parts = {"vela_bin_stream": b"", **parts, "inputs": tensors, "outputs": tensors}
    stream = unpack_stream(b"".join(map(block, parts, parts.values())) + block("vela_end_stream"))
    assert (stream.scratch_size, stream.inputs) == (48, (StreamTensor(1, 16, (1, 1, 2, 3), 1),))


def test_weights_in_named_data():
    key = "ab" * 32
    blob = pack_stream(stream_for()).replace(
        block("weight_data", b"weights"), block("weight_data", key.encode(), external=1)
    )
    store = NamedDataStore()
    store.add_named_data(key, b"from elsewhere", alignment=16)
    program = read_program(delegated([blob], named=store.get_named_data_store_output()))
    assert program.delegates[0].stream.constants == b"from elsewhere"
    with pytest.raises(InputError, match="external data file"):
        read_program(delegated([blob]))


def with_output(*place):
    return {"blobs": [pack_stream(stream_for(output=StreamTensor(*place)))]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "XnnpackBackend"}, "XnnpackBackend"),
        (with_output(1, 16, (2, 3), 2), r"output 0 of delegate 0 is int8 \[2, 3\]"),
        (with_output(1, 27, (2, 3), 1), "outside region 1"),
        (with_output(1, -1, (2, 3), 1), "outside region 1"),
        (with_output(2, 0, (2, 3), 1), "outside region 2"),
        ({"blobs": [pack_stream(stream_for(npu)) for npu in (Npu.U55_64, Npu.U85_256)]}, "differ"),
        ({"blobs": [pack_stream(stream_for())[:-32]]}, "no end"),
        ({"values": [planned(0), planned(16), planned(18, (2,))]}, "part of another"),
        ({"values": [planned(0), planned(16), planned(16, (2,))]}, "part of another"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        read_program(delegated(**options))
