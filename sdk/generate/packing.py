"""Writes a program as a packed model, which a loader runs without being linked again."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from armsdk.boards import Board
from armsdk.errors import InputError
from armsdk.generate.jobs import Copy, describe_job
from armsdk.generate.kernels import MissingKernelError, run_binder
from armsdk.generate.kernels.recording import Recorder
from armsdk.generate.model import check_target
from armsdk.memory.lifetimes import CACHE_LINE
from armsdk.memory.plan import Area, Location, MemoryPlan, plan_memory
from armsdk.program import packed
from armsdk.program.conversions import cpu_operator_names
from armsdk.program.guards import INT32_RANGE
from armsdk.program.packed import (
    ForHost,
    Header,
    Operand,
    PackedPort,
    PackedStep,
    StepKernel,
    StoredRun,
)
from armsdk.program.payload import read_payload
from armsdk.program.plan import DelegateCall, KernelCall, Port, Program, Tensor
from armsdk.program.plan import Step as Call
from armsdk.program.tensor_types import SCALAR_TYPE_CODES

_JOB_REGIONS = (1, 2, 0, 3)  # Those that the NPU writes come first.


def pack_program(
    program: Program,
    board: Board,
    trials: Sequence[StoredRun] = (),
    scales: Sequence[float | None] = (),
) -> bytes:
    check_target(program, board)
    plan = plan_memory(program, board)
    plan.check_fit()
    ports = (*program.inputs, *program.outputs)
    if len(ports) > packed.MOST_PORTS or any(len(x.tensor.shape) > packed.MOST_RANK for x in ports):
        raise InputError(
            f"A packed model has at most {packed.MOST_PORTS} inputs and outputs, each of at most "
            f"{packed.MOST_RANK} axes."
        )
    facts = tuple(PackedPort(port.quantization, port.layout, port.in_codes) for port in ports)
    operators = cpu_operator_names(program)
    host = ForHost(program.memory_mode, facts, operators, tuple(trials), tuple(scales))
    # The steps have the same length wherever the weights start.
    file = _Packer(plan, _Packer(plan, 0).steps_end).file(msgspec.msgpack.encode(host))
    if max(len(file), *plan.sizes.values()) >= 1 << packed.OFFSET_BITS:
        raise InputError("A packed model, and each of its memories, must be under 256 MiB.")
    return file


class _Packer:
    def __init__(self, plan: MemoryPlan, weights_start: int) -> None:
        self._plan, self._start = plan, weights_start
        self._stored = bytearray(plan.image(Area.EXTERNAL_WEIGHTS))
        program = plan.program
        self._resets = [
            self._copy(Copy(plan.buffers[buffer], first, buffer.size))
            for buffer, first in plan.first_values.items()
        ]
        self._steps = [step for call in program.steps for step in self._steps_of(call)]
        described = b"".join(map(self._port, (*program.inputs, *program.outputs)))
        described += b"".join(step.to_bytes() for step in self._resets + self._steps)
        self._described = described + bytes(-(packed.HEADER_SIZE + len(described)) % CACHE_LINE)
        self.steps_end = packed.HEADER_SIZE + len(self._described)

    def file(self, for_host: bytes) -> bytes:
        plan, program = self._plan, self._plan.program
        payloads = [read_payload(call.stream.payload) for call in program.delegates]
        names = b"".join(name.encode(errors="replace") + b"\0" for name in program.classes)
        header = Header._make(
            (
                *(packed.MAGIC, packed.VERSION, 0, 0),
                *((payloads[0].config_word, payloads[0].id_word) if payloads else (0, 0)),
                *(plan.sizes[Area(area)] for area in packed.AREAS),
                self._store(plan.image(Area.SRAM_WEIGHTS)),
                *map(len, (program.inputs, program.outputs, self._resets, self._steps)),
                *(self._store(names), len(names), self._store(for_host), len(for_host)),
            )
        )
        return header.before(
            self._described + self._stored + bytes(-len(self._stored) % CACHE_LINE)
        )

    def _store(self, data: bytes) -> int:
        self._stored += bytes(-len(self._stored) % 8) + data
        return self._start + len(self._stored) - len(data)

    def _place(self, location: Location) -> int:
        if location.area is Area.EXTERNAL_WEIGHTS:
            return self._start + location.offset
        return packed.AREAS.index(location.area) + 1 << packed.OFFSET_BITS | location.offset

    def _place_of(self, tensor: Tensor) -> int:
        return self._place(self._plan.buffers[tensor.buffer])

    def _port(self, port: Port) -> bytes:
        tensor, grid = port.tensor, port.quantization
        padding = (0,) * (packed.MOST_RANK - len(tensor.shape))
        return packed.PORT.pack(
            *(self._place_of(tensor), SCALAR_TYPE_CODES[tensor.dtype], len(tensor.shape)),
            *((grid.scale, grid.zero_point) if grid else (0, 0)),
            *(*tensor.shape, *padding, *tensor.dim_order, *padding),
        )

    def _copy(self, copy: Copy) -> PackedStep:
        return PackedStep(
            StepKernel.COPY, tuple(Operand(self._place(at), 0, copy.size) for at in copy[:2])
        )

    def _steps_of(self, call: Call) -> Iterator[PackedStep]:
        yield from self._limits(call)
        yield from self._kernel(call) if isinstance(call, KernelCall) else self._job(call)

    def _limits(self, call: Call) -> Iterator[PackedStep]:
        for limit in call.guard.limits if call.guard else ():
            assert call.guard
            term = call.guard.terms[limit.term]
            if term.kind != "input":
                raise InputError(
                    f"A packed model cannot check {limit.subject}, because the model computes it. "
                    "Clamp it in the model, or link the model with armsdk_add_model()."
                )
            position, size = term.numbers
            dtype = SCALAR_TYPE_CODES[np.dtype(f"int{8 * size}")]
            operand = Operand(self._place_of(call.inputs[position]), dtype, size)
            bounds = max(limit.low, INT32_RANGE[0]), min(limit.high, INT32_RANGE[1])
            yield PackedStep(StepKernel.LIMIT, (operand,), bounds, ((term.count, size),))

    def _kernel(self, call: KernelCall) -> Iterator[PackedStep]:
        recorder = Recorder(call.outputs, self._place_of, self._store)
        try:
            run_binder(recorder, call)
        except MissingKernelError:
            raise InputError(
                f"{call.operator} runs on the CPU, and a loader has no kernel for it. Keep it on "
                "the NPU or out of the model, or link the model with armsdk_add_model(). "
                "docs/updates.md lists a loader's kernels."
            ) from None
        yield from recorder.steps

    def _job(self, call: DelegateCall) -> Iterator[PackedStep]:
        assert self._plan.program.memory_mode
        job = describe_job(call, self._plan.program.memory_mode, self._plan)
        spans = [job.regions[number] for number in _JOB_REGIONS]
        regions = (
            Operand(self._place(x.start), 0, x.size) if x else Operand(0, 0, 0) for x in spans
        )
        header_size = job.payload.commands_offset
        payload = Operand(self._place(job.payload_at), 0, header_size + len(job.payload.commands))
        yield from map(self._copy, job.copies_in)
        yield PackedStep(
            StepKernel.NPU, (*regions, payload), (header_size, job.qconfig << 8 | job.regioncfg)
        )
        yield from map(self._copy, job.copies_out)
