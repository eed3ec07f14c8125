"""A .tflite that Vela has compiled: `ethos-u` operators, and what it left to the CPU."""

import numpy as np

from armsdk.errors import InputError
from armsdk.program.commands import written_bytes
from armsdk.program.delegates import common_target
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.payload import read_payload
from armsdk.program.plan import Array, Program
from armsdk.program.stream import FAST_SCRATCH_REGION, SCRATCH_REGION, Stream, StreamTensor
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tflite.cpu import has_kernel, no_kernel_error, run_on_cpu
from armsdk.tflite.flatbuffer import NPU_OPERATOR, TfliteFile
from armsdk.tflite.flatten import flattened
from armsdk.tflite.graph import Operator, Subgraph, Tensor
from armsdk.tflite.recurrent import with_recurrent_layers_apart
from armsdk.tflite.steps import Steps

_OWN_INPUTS = 4  # Commands, constants, scratch and fast scratch come before the model's tensors.
_ARENA_PLAN = "OfflineMemoryAllocation"  # Three words, then each tensor's offset in the arena.


def is_compiled(graph: Subgraph) -> bool:
    return any(operator.kind == NPU_OPERATOR for operator in graph.operators)


def compiled_program(file: TfliteFile, open_mode: MemoryMode) -> Program:
    """The file does not name its memory mode: without fast scratch it runs in `open_mode`."""
    graph = with_recurrent_layers_apart(flattened(file))
    on_cpu = [operator for operator in graph.operators if operator.kind != NPU_OPERATOR]
    if lacking := [operator for operator in on_cpu if not has_kernel(operator)]:
        raise no_kernel_error(dict.fromkeys(lacking, "Vela left it to the CPU"))
    plan = file.metadata.get(_ARENA_PLAN, b"")
    offsets = np.frombuffer(plan, "<i4", len(plan) // 4)[3:]
    steps = Steps(graph)
    targets: list[tuple[Npu, MemoryMode | None]] = []
    for operator in graph.operators:
        if operator.kind != NPU_OPERATOR:
            run_on_cpu(steps, operator)
            continue
        stream = _stream(operator, offsets)
        steps.run_stream(stream, operator.operands[_OWN_INPUTS:], operator.outputs)
        mode = MemoryMode.DEDICATED_SRAM if stream.fast_scratch_size else None
        targets.append((read_payload(stream.payload).npu, mode))
    return steps.finish(*common_target(targets, open_mode))


def _stream(operator: Operator, offsets: Array) -> Stream:
    if len(operator.operands) < _OWN_INPUTS or operator.operands[0].data is None:
        raise DamagedFileError("an ethos-u operator has no command stream")
    commands, constants, scratch, fast_scratch, *inputs = operator.operands
    payload = read_payload(_content(commands))

    def offset(tensor: Tensor) -> int:
        if tensor.index >= len(offsets) or offsets[tensor.index] < 0:
            raise InputError(
                f"The model does not say where Vela placed tensor {tensor.name[:100]!r}. Its "
                f"{_ARENA_PLAN} metadata must stay as Vela wrote it: compile the model again."
            )
        return int(offsets[tensor.index])

    def place(tensor: Tensor) -> StreamTensor:
        start = offset(tensor) - offset(scratch)
        return StreamTensor(
            SCRATCH_REGION, start, (tensor.size // tensor.dtype.itemsize,), tensor.dtype.itemsize
        )

    places = tuple(map(place, inputs)), tuple(map(place, operator.outputs))
    ends = [tensor.offset + tensor.size for side in places for tensor in side]
    # Without a memory of its own, the fast scratch is only another name for the scratch.
    fast_bytes = written_bytes(payload.commands, payload.npu.family, FAST_SCRATCH_REGION)
    return Stream(
        payload=_content(commands),
        constants=_content(constants),
        scratch_size=max(scratch.size, *ends),
        fast_scratch_size=fast_bytes and max(fast_bytes, fast_scratch.size),
        inputs=places[0],
        outputs=places[1],
    )


def _content(tensor: Tensor) -> bytes:
    return b"" if tensor.data is None else tensor.data.tobytes()
