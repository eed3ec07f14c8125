"""The integer reference: TOSA's reference model for delegates, and PyTorch for the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from armsdk.errors import ToolError
from armsdk.program.interface import from_device, to_device
from armsdk.program.plan import (
    Array,
    Buffer,
    DelegateCall,
    KernelCall,
    Program,
    Sample,
    Step,
    Storage,
    Tensor,
)
from armsdk.reference.guards import enforce
from armsdk.reference.tosa import run_tosa
from armsdk.stages.spectrum_call import SPECTRUM, spectrum_of
from armsdk.tosa import DType, read_graph, write_graph

Observer = Callable[[Step, Sample, Sample], None]
Watcher = Callable[[Array], None]

_WATCHED_TYPES = (DType.BOOL, DType.INT8, DType.INT16, DType.INT32)


class Computation(Protocol):
    """Anything that runs samples in the model's own form, and may keep state between them."""

    def reset(self) -> None: ...

    def run(self, sample: Sample) -> Sample: ...


def outputs_of(computation: Computation, recordings: Iterable[Iterable[Sample]]) -> list[Sample]:
    outputs = []
    for recording in recordings:
        computation.reset()
        outputs += [computation.run(sample) for sample in recording]
    return outputs


def _defining(step: Step) -> Sequence[Step]:
    """A spectrum's standard operators round in another way than the firmware."""
    is_fused = isinstance(step, KernelCall) and step.plain and step.operator != SPECTRUM
    return step.plain if isinstance(step, KernelCall) and is_fused else [step]


class Reference:
    """Runs a program on the host. It never looks at a command stream."""

    def __init__(self, program: Program, graphs: Sequence[bytes]) -> None:
        self._program = program
        self._graphs = graphs
        self._steps = [x for step in program.steps for x in _defining(step)]
        self._opened: dict[int, bytes] = {}
        self._written: dict[Buffer, bytes] = {}

    def reset(self) -> None:
        """Put the model's state back to its first value."""
        self._written = {}

    def run(
        self, inputs: Sample, observe: Observer | None = None, seen: Watcher | None = None
    ) -> Sample:
        """Run one inference, in the firmware's own interface."""
        self._written = {
            buffer: data
            for buffer, data in self._written.items()
            if buffer.storage is Storage.STATE
        }
        self._write([port.tensor for port in self._program.inputs], inputs)
        for step in self._steps:
            step_inputs = tuple(map(self._read, step.inputs))
            if step.guard:
                enforce(step.guard, list(map(Tensor.to_bytes, step.inputs, step_inputs)))
            if isinstance(step, DelegateCall):
                outputs = self._run_delegate(step, step_inputs, seen)
            elif step.operator == SPECTRUM:
                features = spectrum_of(step).as_on_device(step_inputs[0])
                result, scratch = step.outputs
                outputs = features.reshape(result.shape), np.zeros(scratch.shape, scratch.dtype)
            else:
                # Importing torch takes seconds, which a model wholly on the NPU need not pay.
                from armsdk.reference.cpu import run_kernel

                outputs = run_kernel(step, self._read)
            self._write(step.outputs, outputs)
            if observe:
                observe(step, step_inputs, outputs)
            if seen:
                for array in (*step_inputs, *outputs):
                    seen(array)
        return tuple(self._read(port.tensor) for port in self._program.outputs)

    def _run_delegate(self, call: DelegateCall, inputs: Sample, seen: Watcher | None) -> Sample:
        graph = self._graphs[call.index]
        if seen and call.index not in self._opened:
            self._opened[call.index] = with_inner_outputs(graph)
        results = run_tosa(
            self._opened[call.index] if seen else graph, as_stored(call.inputs, inputs)
        )
        while seen and len(results) > len(call.outputs):
            seen(results.pop())
        if [result.nbytes for result in results] != [tensor.size for tensor in call.outputs]:
            raise ToolError(f"The TOSA graph of delegate {call.index} does not match the .pte.")
        return tuple(
            tensor.from_bytes(result.tobytes())
            for tensor, result in zip(call.outputs, results, strict=True)
        )

    def _read(self, tensor: Tensor) -> Array:
        buffer = tensor.buffer
        data = self._written.get(buffer, buffer.data)
        if data is None and buffer.storage is Storage.TEMPORARY and tensor.size:
            raise ToolError(f"The program reads buffer {buffer.index} before anything writes it.")
        return tensor.from_bytes((data or bytes(tensor.size))[: tensor.size])

    def _write(self, tensors: Sequence[Tensor], arrays: Sample) -> None:
        for tensor, array in zip(tensors, arrays, strict=True):
            self._written[tensor.buffer] = tensor.to_bytes(array)


class ModelReference:
    """The integer reference in the model's own form."""

    def __init__(self, program: Program, graphs: Sequence[bytes]) -> None:
        self._program = program
        self._reference = Reference(program, graphs)

    def reset(self) -> None:
        self._reference.reset()

    def run(self, sample: Sample, seen: Watcher | None = None) -> Sample:
        """Go on from the state that earlier samples left. `seen` is shown each inner tensor."""
        inputs = tuple(map(to_device, self._program.inputs, sample))
        outputs = self._reference.run(inputs, seen=seen)
        return tuple(map(from_device, self._program.outputs, outputs))


def with_inner_outputs(data: bytes) -> bytes:
    """The same graph, with its inner tensors as further outputs."""
    graph = read_graph(data)
    inner = [x for x in graph.producers if x.dtype in _WATCHED_TYPES and x not in graph.outputs]
    return write_graph(replace(graph, outputs=(*graph.outputs, *inner)))


def as_stored(tensors: Sequence[Tensor], arrays: Sample) -> list[Array]:
    """Order the axes as they are in memory, which is how a TOSA graph takes them."""
    return [a.transpose(tensor.dim_order) for tensor, a in zip(tensors, arrays, strict=True)]
