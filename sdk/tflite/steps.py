"""Appends steps to a program under construction."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armsdk.program import plan
from armsdk.program.fast_kernels import has_fast_kernel
from armsdk.program.flatbuffer import DamagedFileError
from armsdk.program.fused import FUSED_NAMESPACE
from armsdk.program.guards import Guard
from armsdk.program.plan import Argument, Buffer, DelegateCall, KernelCall, Port, Program, Storage
from armsdk.program.stream import Stream
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.tflite.graph import Subgraph, Tensor

Shape = Sequence[int]


class Steps:
    """Indexed by a tensor of the graph, it gives the program's tensor that holds its value."""

    def __init__(self, graph: Subgraph) -> None:
        self._graph = graph
        self._indices = itertools.count()
        self._delegate_indices = itertools.count()
        self._steps: list[plan.Step] = []
        self._values = {tensor: self.new(tensor.shape, tensor.dtype) for tensor in graph.own_inputs}
        for first, tensor, _ in graph.state:
            value = self.new(tensor.shape, tensor.dtype, first.tobytes())
            self._values[tensor] = replace(
                value, buffer=replace(value.buffer, storage=Storage.STATE)
            )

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

    def new(self, shape: Shape, dtype: DTypeLike, data: bytes | None = None) -> plan.Tensor:
        storage = Storage.TEMPORARY if data is None else Storage.CONSTANT
        size = math.prod(shape) * np.dtype(dtype).itemsize
        buffer = Buffer(next(self._indices), size, storage, data)
        return plan.Tensor(buffer, np.dtype(dtype), tuple(shape), tuple(range(len(shape))))

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> plan.Tensor:
        array = np.asarray(values).astype(dtype)
        return self.new(array.shape, dtype, array.tobytes())

    def call_into(self, name: str, arguments: Sequence[Argument], *outputs: plan.Tensor) -> None:
        """`name` is an out variant such as "add.out", in aten unless it has a namespace."""
        operator, overload = (name if "::" in name else f"aten::{name}").split(".")
        call = KernelCall(operator, overload, tuple(arguments), outputs)
        self._steps.append(replace(call, fast=has_fast_kernel(call)))

    def __len__(self) -> int:
        return len(self._steps)

    def fuse(
        self, since: int, name: str, arguments: Sequence[Argument], *outputs: plan.Tensor
    ) -> None:
        """Have the firmware do the calls after the first `since` with one kernel of its own."""
        plain = tuple(step for step in self._steps[since:] if isinstance(step, KernelCall))
        fused = KernelCall(
            f"{FUSED_NAMESPACE}{name}", "out", tuple(arguments), outputs, plain=plain
        )
        self._steps[since:] = [fused]

    def call(
        self, name: str, *arguments: Argument, shape: Shape | None = None, dtype: DTypeLike = None
    ) -> plan.Tensor:
        """Unless told, the result has the first tensor's type, and all tensors' broadcast shape."""
        tensors = KernelCall(name, "", arguments, ()).inputs
        if shape is None:
            shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
        result = self.new(shape, tensors[0].dtype if dtype is None else dtype)
        self.call_into(name, arguments, result)
        return result

    def cast(self, value: plan.Tensor, dtype: DTypeLike) -> plan.Tensor:
        if value.dtype == dtype:
            return value
        return self.call("_to_copy.out", value, False, None, dtype=dtype)

    def permute(self, value: plan.Tensor, axes: Sequence[int]) -> plan.Tensor:
        shape = [value.shape[axis] for axis in axes]
        return self.call("permute_copy.out", value, tuple(axes), shape=shape)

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
        self._steps.append(DelegateCall(index, stream, arguments, results, vela_cycles, guard))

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
        return Program(inputs, outputs, tuple(self._steps), npu, memory_mode)

    def _apart_from_state(self, value: plan.Tensor) -> plan.Tensor:
        is_state = value.buffer.storage is Storage.STATE
        return self.call("clone.out", value, None) if is_state else value


def view(value: plan.Tensor, shape: Shape) -> plan.Tensor:
    """The same bytes in another shape, of which one size may be -1."""
    rest = value.count // max(1, abs(math.prod(shape)))
    sizes = tuple(rest if size == -1 else int(size) for size in shape)
    if math.prod(sizes) != value.count:
        raise ValueError(f"{list(value.shape)} cannot be viewed as {list(shape)}")
    return replace(value, shape=sizes, dim_order=tuple(range(len(sizes))))


def as_nchw(image: plan.Tensor) -> plan.Tensor:
    """An NHWC tensor as the kernels index it, with its bytes where they are."""
    batch, height, width, channels = image.shape
    return replace(image, shape=(batch, channels, height, width), dim_order=(0, 2, 3, 1))
