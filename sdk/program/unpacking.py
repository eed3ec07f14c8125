"""Reads from a packed model what the host needs to run it: its ports, jobs and trials."""

import struct
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from armsdk.errors import InputError
from armsdk.program import packed
from armsdk.program.conversions import DEQUANTIZE
from armsdk.program.packed import ForHost, Header, Operand, PackedPort, PackedStep, StepKernel
from armsdk.program.payload import read_payload
from armsdk.program.plan import (
    Buffer,
    DelegateCall,
    KernelCall,
    Port,
    Program,
    Storage,
    Tensor,
)
from armsdk.program.stream import Stream
from armsdk.program.tensor_types import SCALAR_TYPE_CODES

_DTYPES = {code: dtype for dtype, code in SCALAR_TYPE_CODES.items()}


def unpack(data: bytes) -> tuple[Program, ForHost]:
    """The program's steps only say what runs. Each port's buffer has its place as its index."""
    header = Header.of(data)
    try:
        return _read(data[: header.size], header)
    except (struct.error, msgspec.DecodeError, LookupError, ValueError) as error:
        raise InputError(f"It is not as `armsdk pack` writes it: {error}.") from None


def steps_of(data: bytes) -> list[PackedStep]:
    header = Header.of(data)
    start = packed.HEADER_SIZE + packed.PORT.size * (header.input_count + header.output_count)
    return list(packed.read_steps(data, start, header.reset_step_count + header.step_count))


def _read(data: bytes, header: Header) -> tuple[Program, ForHost]:
    host = msgspec.msgpack.decode(data[header.for_host :][: header.for_host_size], type=ForHost)
    if len(host.ports) != header.input_count + header.output_count:
        raise ValueError("its lists of ports differ")
    ports = [_port(data, number, facts) for number, facts in enumerate(host.ports)]

    def stored(operand: Operand) -> bytes:
        area, offset = divmod(operand.place, 1 << packed.OFFSET_BITS)
        start = offset + header.sram_weights * bool(area)
        return data[start : start + operand.unit]

    jobs = [step.operands for step in steps_of(data) if step.kernel is StepKernel.NPU]
    calls = [
        DelegateCall(i, Stream(stored(payload), stored(weights), a.unit, b.unit, (), ()), (), ())
        for i, (a, b, weights, _, payload) in enumerate(jobs)
    ]
    names = data[header.class_names :][: header.class_names_size].decode(errors="replace")
    program = Program(
        inputs=tuple(ports[: header.input_count]),
        outputs=tuple(ports[header.input_count :]),
        steps=(*calls, *_on_cpu(header, host, ports[header.input_count :])),
        npu=read_payload(calls[0].stream.payload).npu if calls else None,
        memory_mode=host.memory_mode,
        classes=tuple(names.split("\0")[:-1]),
        packed=data,
    )
    return program, host


def _on_cpu(header: Header, host: ForHost, outputs: list[Port]) -> Iterator[KernelCall]:
    """Enough to tell the model's operators, its outputs' steps and whether it has state."""

    def byte(storage: Storage = Storage.TEMPORARY) -> Tensor:
        return Tensor(Buffer(-1, 1, storage), np.dtype(np.uint8), (1,), (0,))

    yield from (KernelCall(name, "out", (byte(),), (byte(),)) for name in host.cpu_operators)
    for port, scale in zip(outputs, host.scales, strict=False):
        if scale and not port.quantization:
            yield KernelCall(DEQUANTIZE, "out", (byte(), scale), (port.tensor,))
    if header.sram_state_size + header.external_state_size:
        state = byte(Storage.STATE)
        yield KernelCall("aten::copy", "out", (state, byte()), (state,))


def _port(data: bytes, number: int, facts: PackedPort) -> Port:
    offset = packed.HEADER_SIZE + number * packed.PORT.size
    place, code, rank, _, _, *axes = packed.PORT.unpack_from(data, offset)
    shape, order = tuple(axes[:rank]), tuple(axes[packed.MOST_RANK :][:rank])
    tensor = Tensor(Buffer(place, 0), _DTYPES[code], shape, order)
    if sorted(order) != list(range(rank)) or tensor.size >> packed.OFFSET_BITS:
        raise ValueError(f"port {number} has no valid shape")
    tensor = replace(tensor, buffer=Buffer(place, tensor.size))
    return Port(tensor, facts.quantization, facts.layout, facts.in_codes)
