"""Streams whose inputs and outputs are moved out of scratch must give the same results."""

import numpy as np
import pytest

import armsdk
from armsdk.npu import Region, RegionBytes, execute, run_stream
from armsdk.npu.memory import BlankMemory
from armsdk.npu.redirection import FIRST_REGION, redirected
from armsdk.program.payload import read_payload
from armsdk.program.reader import read_program
from armsdk.program.resident import relocated
from armsdk.program.vela_npz import read_vela_npz
from tests.helpers import BOARDS


def moved_slots(stream):
    """Also checks the results. What is moved is never in scratch, where a read would fail."""
    slots = (*stream.inputs, *stream.outputs)
    if not (moved := redirected(stream, range(len(slots)))):
        return []
    inputs = [np.random.default_rng(n).bytes(slot.size) for n, slot in enumerate(stream.inputs)]
    regions = {
        0: Region(RegionBytes(stream.constants)),
        1: Region(BlankMemory(stream.scratch_size)),
        2: Region(BlankMemory(stream.fast_scratch_size)),
        3: Region(RegionBytes(relocated(stream).weights)),
    }
    places = [(regions[slot.region].memory, slot.offset) for slot in slots]
    for region, place in enumerate(moved.slots, FIRST_REGION):
        regions[region] = Region(BlankMemory(slots[place].size), writable=place >= len(inputs))
        places[place] = regions[region].memory, 0
    for (memory, start), data in zip(places, inputs, strict=False):
        memory.data[start : start + len(data)] = np.frombuffer(data, np.uint8)
        memory.written[start : start + len(data)] = 0xFF
    payload = read_payload(moved.payload)
    execute(payload.npu, payload.commands, regions)
    ends = zip(places[len(inputs) :], stream.outputs, strict=True)
    outputs = [memory.data[start : start + slot.size].tobytes() for (memory, start), slot in ends]
    assert outputs == run_stream(stream, inputs)
    return moved.slots


def test_streams_from_elsewhere(outside):
    for path in sorted(outside.glob("*/case.npz")):
        assert moved_slots(read_vela_npz(path)) == [0, 1], path.parent.name


@pytest.mark.slow
@pytest.mark.parametrize("board", BOARDS)
@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_our_own_streams(outside, board, optimize, tmp_path):
    for path in sorted(outside.glob("*/model.tflite")):
        pte = armsdk.lower_model(path, board=board, optimize=optimize, build_dir=tmp_path)
        (call,) = read_program(pte).delegates
        assert moved_slots(call.stream) == [0, 1], path.parent.name
