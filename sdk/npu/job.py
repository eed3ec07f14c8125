"""Runs a compiled stream by itself, in memory of its own."""

from collections.abc import Sequence

import numpy as np

from armsdk.errors import InputError
from armsdk.npu.errors import StreamError, UnwrittenReadError, not_modelled
from armsdk.npu.memory import BlankMemory, Pattern, Region, RegionAccess, RegionBytes
from armsdk.npu.sequencer import execute
from armsdk.program.payload import read_payload
from armsdk.program.resident import RESIDENT_REGION, relocated
from armsdk.program.stream import (
    CONSTANTS_REGION,
    FAST_SCRATCH_REGION,
    SCRATCH_REGION,
    Stream,
    StreamTensor,
)
from armsdk.support.sizes import format_size

MAX_SCRATCH_BYTES = 1 << 30


def run_stream(stream: Stream, inputs: Sequence[bytes]) -> list[bytes]:
    """Give the bytes of each output for the bytes of each input.

    Scratch memory starts blank, so a read of a byte that nothing wrote is a StreamError.
    """
    if len(inputs) != len(stream.inputs):
        raise InputError(f"The stream takes {len(stream.inputs)} inputs, not {len(inputs)}.")
    try:
        commands, resident = relocated(stream)
        payload = read_payload(commands)
    except InputError as error:
        raise StreamError(str(error)) from error

    regions = {
        CONSTANTS_REGION: Region(RegionBytes(stream.constants), writable=False),
        SCRATCH_REGION: _scratch(stream.scratch_size),
        FAST_SCRATCH_REGION: _scratch(stream.fast_scratch_size),
    }
    if resident:
        regions[RESIDENT_REGION] = Region(RegionBytes(resident), writable=False)

    def locate(tensor: StreamTensor) -> tuple[RegionAccess, Pattern]:
        port = RegionAccess(tensor.region, regions.get(tensor.region))
        return port, Pattern.run(tensor.offset, tensor.size)

    for index, (tensor, data) in enumerate(zip(stream.inputs, inputs, strict=True)):
        if len(data) != tensor.size:
            raise InputError(
                f"Input {index} of the stream is {tensor.size} bytes, not {len(data)}."
            )
        port, pattern = locate(tensor)
        port.write(pattern, np.frombuffer(data, np.uint8))

    execute(payload.npu, payload.commands, regions)

    outputs = []
    for index, tensor in enumerate(stream.outputs):
        port, pattern = locate(tensor)
        try:
            outputs.append(port.read(pattern).tobytes())
        except UnwrittenReadError as error:
            position = error.address - tensor.offset
            error.args = (f"The stream never writes byte {position} of output {index}",)
            raise
    return outputs


def _scratch(size: int) -> Region:
    if size > MAX_SCRATCH_BYTES:
        raise not_modelled(f"more than {format_size(MAX_SCRATCH_BYTES)} of scratch memory")
    return Region(BlankMemory(size))
