"""Builds the program of a .tflite graph."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from armsdk.program import plan
from armsdk.program.builder import StepBuilder, view
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.guards import Guard
from armsdk.program.plan import DelegateCall, Port, Program, Storage
from armsdk.program.stream import Stream
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tflite.graph import Subgraph, Tensor


class Steps(StepBuilder):
    """Indexed by a tensor of the graph, it gives the program's tensor that holds its value."""

    def __init__(self, graph: Subgraph) -> None:
        super().__init__()
        self._graph = graph
        self._delegate_indices = itertools.count()
        self._values = {tensor: self.new(tensor.shape, tensor.dtype) for tensor in graph.own_inputs}
        for first, tensor, _ in graph.state:
            self._values[tensor] = self.state(tensor.shape, tensor.dtype, first.tobytes())

    def __getitem__(self, tensor: Tensor) -> plan.Tensor:
        if tensor not in self._values:
            if tensor.data is None:
                raise DamagedFileError(f"nothing computes tensor {tensor.name[:100]!r}")
            self._values[tensor] = self.constant(tensor.data, tensor.dtype)
        return self._values[tensor]

    def __setitem__(self, tensor: Tensor, value: plan.Tensor) -> None:
        if (value.dtype, value.size) != (tensor.dtype, tensor.size):
            raise ValueError(f"its result is {value.dtype}{list(value.shape)}")
        self._values[tensor] = view(value, tensor.shape)

    def run_stream(
        self,
        stream: Stream,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        vela_cycles: int | None = None,
        guard: Guard | None = None,
    ) -> None:
        arguments = tuple(self[tensor] for tensor in inputs)
        results = tuple(self.new(tensor.shape, tensor.dtype) for tensor in outputs)
        self._values.update(zip(outputs, results, strict=True))
        index = next(self._delegate_indices)
        self.steps.append(DelegateCall(index, stream, arguments, results, vela_cycles, guard))

    def finish(self, npu: Npu | None, memory_mode: MemoryMode | None) -> Program:
        graph = self._graph
        results = [self._apart_from_state(self[tensor]) for tensor in graph.outputs]
        for each, value in zip(graph.state, results[len(graph.own_outputs) :], strict=True):
            state = self[each.old]
            self.call_into("copy.out", [state, view(value, state.shape), False], state)

        def port(tensor: Tensor, value: plan.Tensor) -> Port:
            return Port(value, tensor.grid, in_codes=tensor.grid is not None)

        inputs = tuple(port(tensor, self[tensor]) for tensor in graph.own_inputs)
        outputs = tuple(map(port, graph.own_outputs, results))
        return Program(inputs, outputs, tuple(self.steps), npu, memory_mode)

    def _apart_from_state(self, value: plan.Tensor) -> plan.Tensor:
        is_state = value.buffer.storage is Storage.STATE
        return self.call("clone.out", value, None) if is_state else value


def as_nchw(image: plan.Tensor) -> plan.Tensor:
    """An NHWC tensor as the kernels index it, with its bytes where they are."""
    batch, height, width, channels = image.shape
    return replace(image, shape=(batch, channels, height, width), dim_order=(0, 2, 3, 1))
