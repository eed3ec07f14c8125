"""Appends steps to a program under construction."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from armsdk.program.fast_kernels import has_fast_kernel
from armsdk.program.fused import FUSED_NAMESPACE
from armsdk.program.plan import Argument, Buffer, KernelCall, Program, Step, Storage, Tensor

Shape = Sequence[int]


class StepBuilder:
    def __init__(self, beside: Program | None = None) -> None:
        """The steps are to join those of `beside`."""
        used = (t for step in beside.steps for t in step.inputs + step.outputs) if beside else ()
        self._indices = itertools.count(1 + max((t.buffer.index for t in used), default=-1))
        self.steps: list[Step] = []

    def state(self, shape: Shape, dtype: DTypeLike, first: bytes | None = None) -> Tensor:
        value = self.new(shape, dtype, first)
        return replace(value, buffer=replace(value.buffer, storage=Storage.STATE))

    def new(self, shape: Shape, dtype: DTypeLike, data: bytes | None = None) -> Tensor:
        storage = Storage.TEMPORARY if data is None else Storage.CONSTANT
        size = math.prod(shape) * np.dtype(dtype).itemsize
        buffer = Buffer(next(self._indices), size, storage, data)
        return Tensor(buffer, np.dtype(dtype), tuple(shape), tuple(range(len(shape))))

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> Tensor:
        array = np.asarray(values).astype(dtype)
        return self.new(array.shape, dtype, array.tobytes())

    def call_into(self, name: str, arguments: Sequence[Argument], *outputs: Tensor) -> None:
        """`name` is an out variant such as "add.out", in aten unless it has a namespace."""
        operator, overload = (name if "::" in name else f"aten::{name}").split(".")
        call = KernelCall(operator, overload, tuple(arguments), outputs)
        self.steps.append(replace(call, fast=has_fast_kernel(call)))

    def __len__(self) -> int:
        return len(self.steps)

    def fuse(self, since: int, name: str, arguments: Sequence[Argument], *outputs: Tensor) -> None:
        """Have the firmware do the calls after the first `since` with one kernel of its own."""
        plain = tuple(step for step in self.steps[since:] if isinstance(step, KernelCall))
        fused = KernelCall(
            f"{FUSED_NAMESPACE}{name}", "out", tuple(arguments), outputs, plain=plain
        )
        self.steps[since:] = [fused]

    def call(
        self, name: str, *arguments: Argument, shape: Shape | None = None, dtype: DTypeLike = None
    ) -> Tensor:
        """Unless told, the result has the first tensor's type, and all tensors' broadcast shape."""
        tensors = KernelCall(name, "", arguments, ()).inputs
        if shape is None:
            shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
        result = self.new(shape, tensors[0].dtype if dtype is None else dtype)
        self.call_into(name, arguments, result)
        return result

    def cast(self, value: Tensor, dtype: DTypeLike) -> Tensor:
        if value.dtype == dtype:
            return value
        return self.call("_to_copy.out", value, False, None, dtype=dtype)

    def permute(self, value: Tensor, axes: Sequence[int]) -> Tensor:
        shape = [value.shape[axis] for axis in axes]
        return self.call("permute_copy.out", value, tuple(axes), shape=shape)


def view(value: Tensor, shape: Shape) -> Tensor:
    """The same bytes in another shape, of which one size may be -1."""
    rest = value.count // max(1, abs(math.prod(shape)))
    sizes = tuple(rest if size == -1 else int(size) for size in shape)
    if math.prod(sizes) != value.count:
        raise ValueError(f"{list(value.shape)} cannot be viewed as {list(shape)}")
    return replace(value, shape=sizes, dim_order=tuple(range(len(sizes))))
