"""The typed plan of a model: buffers, the tensors in them, and a straight line of steps."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from armsdk.program.guards import Guard
from armsdk.program.stream import Stream
from armsdk.spec.npu import MemoryMode, Npu
from armsdk.spec.options import Layout

Array: TypeAlias = NDArray[Any]
Sample: TypeAlias = tuple[Array, ...]  # One array for each input, or for each output.

FORWARD = "forward"


class MethodSample(tuple[Array, ...]):
    """The inputs of one call of a model that has several methods."""

    method: str

    @classmethod
    def of(cls, method: str, arrays: Iterable[Array]) -> "MethodSample":
        sample = cls(arrays)
        sample.method = method
        return sample


def method_of(sample: Sample) -> str:
    return sample.method if isinstance(sample, MethodSample) else FORWARD


class Storage(Enum):
    TEMPORARY = auto()  # Inputs, outputs and intermediate values.
    CONSTANT = auto()
    STATE = auto()  # Keeps its value between inferences.


@dataclass(frozen=True, eq=False)
class Buffer:
    """Bytes with an identity. Where they go is for the memory plan, not the .pte, to say."""

    index: int
    size: int
    storage: Storage = Storage.TEMPORARY
    data: bytes | None = None  # A constant's bytes, or a state's first value.


@dataclass(frozen=True)
class Tensor:
    """A dense view of a whole buffer. Tensors that share a buffer alias each other."""

    buffer: Buffer
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    dim_order: tuple[int, ...]  # Axes from outermost to innermost in memory.

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize

    def to_bytes(self, array: Array) -> bytes:
        """Lay out an array of this shape and type as the device holds it."""
        return array.astype(self.dtype, casting="equiv").transpose(self.dim_order).tobytes()

    def from_bytes(self, data: bytes) -> Array:
        stored = np.frombuffer(data, self.dtype).reshape([self.shape[i] for i in self.dim_order])
        return stored.transpose(np.argsort(self.dim_order).tolist()).copy()


# ScalarType and MemoryFormat arguments are ExecuTorch's integer codes.
Argument: TypeAlias = "Tensor | int | float | bool | str | tuple[Argument, ...] | None"


@dataclass(frozen=True)
class KernelCall:
    """An operator that runs on the CPU."""

    operator: str  # For example "aten::add".
    overload: str  # For example "out".
    arguments: tuple[Argument, ...]  # In schema order, without the out arguments.
    outputs: tuple[Tensor, ...]
    fast: bool = False  # Whether it runs in float32; see fast_kernels.py.
    guard: Guard | None = None  # Checked on its inputs before it runs.
    plain: "tuple[KernelCall, ...]" = ()  # The calls that it stands for; see fused.py.
    method: str = FORWARD

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """Every tensor among the arguments, those in lists too."""
        return tuple(_tensors_in(self.arguments))


def _tensors_in(argument: Argument) -> Iterator[Tensor]:
    if isinstance(argument, Tensor):
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _tensors_in(item)


@dataclass(frozen=True)
class DelegateCall:
    """A command stream that runs on the NPU. Tensors pair up with the stream's own, in order."""

    index: int  # Counts the delegate calls of the program, in the order in which they run.
    stream: Stream
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    vela_cycles: int | None = None  # An estimate. Only files that armsdk lowered record it.
    guard: Guard | None = None  # None if the file says nothing of the indices in the stream.
    method: str = FORWARD


Step: TypeAlias = KernelCall | DelegateCall


@dataclass(frozen=True)
class Quantization:
    """real = (code - zero_point) * scale."""

    scale: float
    zero_point: int
    minimum: int
    maximum: int


@dataclass(frozen=True)
class Port:
    """An input or output of the firmware, and how it differs from the model's."""

    tensor: Tensor
    quantization: Quantization | None = None  # Set if codes stand in for real values.
    layout: Layout = "nchw"  # With "nhwc", tensor.shape is the model's, permuted by (0, 2, 3, 1).
    in_codes: bool = False  # The model itself takes or gives the codes, as a .tflite does.
    method: str = FORWARD


@dataclass(frozen=True)
class Program:
    """The methods of a .pte, one after another. Mutated buffers are state, and never outputs."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    steps: tuple[Step, ...]
    npu: Npu | None  # None without a delegate.
    memory_mode: MemoryMode | None
    # These three are only for the header of the firmware. A .pte does not hold them.
    classes: tuple[str, ...] = ()
    gives_boxes: bool = False
    macros: tuple[tuple[str, int], ...] = ()
    packed: bytes | None = None  # If it is read from such a file, which is then what runs.

    @property
    def methods(self) -> tuple[str, ...]:
        """Empty for a model that only has forward."""
        names = tuple(dict.fromkeys(port.method for port in self.outputs))
        return () if names == (FORWARD,) else names

    @property
    def each_method(self) -> "dict[str, Program]":
        return {name: self.only(name) for name in self.methods} or {FORWARD: self}

    def only(self, method: str) -> "Program":
        if not self.methods:
            return self
        return replace(
            self,
            inputs=tuple(port for port in self.inputs if port.method == method),
            outputs=tuple(port for port in self.outputs if port.method == method),
            steps=tuple(step for step in self.steps if step.method == method),
        )

    def named(self, method: str) -> "Program":
        return replace(
            self,
            inputs=tuple(replace(port, method=method) for port in self.inputs),
            outputs=tuple(replace(port, method=method) for port in self.outputs),
            steps=tuple(replace(step, method=method) for step in self.steps),
        )

    def followed_by(self, other: "Program") -> "Program":
        return replace(
            self,
            inputs=self.inputs + other.inputs,
            outputs=self.outputs + other.outputs,
            steps=self.steps + other.steps,
        )

    @property
    def delegates(self) -> tuple[DelegateCall, ...]:
        return tuple(step for step in self.steps if isinstance(step, DelegateCall))

    @property
    def kernels(self) -> tuple[KernelCall, ...]:
        return tuple(step for step in self.steps if isinstance(step, KernelCall))

    @property
    def vela_cycles(self) -> int | None:
        """None for a .pte from elsewhere, which does not record Vela's estimate."""
        estimates = [call.vela_cycles for call in self.delegates]
        return None if None in estimates else sum(filter(None, estimates))

    @property
    def has_state(self) -> bool:
        written = (tensor for step in self.steps for tensor in step.outputs)
        return any(tensor.buffer.storage is Storage.STATE for tensor in written)
