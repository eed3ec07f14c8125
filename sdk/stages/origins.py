"""Follows the elements of a port through the CPU's conversions, to the codes next to the NPU."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from armsdk.program.conversions import DEQUANTIZE, QUANTIZE
from armsdk.program.interface import model_spec
from armsdk.program.plan import (
    Array,
    Buffer,
    KernelCall,
    Port,
    Program,
    Quantization,
    Step,
    Storage,
    Tensor,
)

_RESHAPES = (
    *("aten::clone", "aten::view_copy", "aten::squeeze_copy", "aten::unsqueeze_copy"),
    *("dim_order_ops::_clone_dim_order", "dim_order_ops::_to_dim_order_copy"),
)
_MOVES: Mapping[str, Callable[..., Array]] = {
    **dict.fromkeys(_RESHAPES, lambda x, *_: x),
    "aten::permute_copy": np.transpose,
    "aten::cat": np.concatenate,
    "aten::select_copy": lambda x, axis, index: x.take(index, axis),
    "aten::slice_copy": lambda x, axis, *bounds: x.take(range(x.shape[axis])[slice(*bounds)], axis),
}
_ORIGIN = np.dtype([("source", "i4"), ("place", "i4"), ("gain", "f8"), ("shift", "f8")])


def _stored(tensor: Tensor, values: Array) -> Array:
    return values.reshape(tensor.shape).transpose(tensor.dim_order).ravel()


def _viewed(tensor: Tensor, stored: Array) -> Array:
    in_order = stored.reshape([tensor.shape[axis] for axis in tensor.dim_order])
    return in_order.transpose(np.argsort(tensor.dim_order).tolist())


def _is_move(call: KernelCall) -> bool:
    return call.operator in _MOVES and call.inputs[0].dtype == call.outputs[0].dtype


class Entrance(NamedTuple):
    """Where the model's input goes once the CPU has quantized it."""

    tensor: Tensor  # With the axes of the model's input.
    grid: Quantization | None
    steps: tuple[Step, ...]  # Those that are left.


def entrance(program: Program) -> Entrance:
    """Of a program with one input."""
    (port,) = program.inputs
    shape, tensor, grid, steps = (
        model_spec(port).shape,
        port.tensor,
        port.quantization,
        program.steps,
    )
    numbers = np.arange(tensor.count).reshape(shape)
    stored = _stored(tensor, numbers.transpose(0, 2, 3, 1) if port.layout == "nhwc" else numbers)
    found = Entrance(_laid_out(tensor, stored, shape) or tensor, grid, steps)
    while True:
        readers = [step for step in steps if any(x.buffer is tensor.buffer for x in step.inputs)]
        call: Any = readers[0] if len(readers) == 1 else None
        if not isinstance(call, KernelCall) or len(call.inputs) > 1:
            return found
        values, rest = _viewed(call.inputs[0], stored), call.arguments[1:]
        if call.operator == QUANTIZE and not grid:
            grid = Quantization(*rest[:4])  # type: ignore[arg-type]
        elif _is_move(call) and call.operator in (*_RESHAPES, "aten::permute_copy"):
            values = _MOVES[call.operator](values, *rest)
        else:
            return found
        tensor, steps = call.outputs[0], tuple(step for step in steps if step is not call)
        stored = _stored(tensor, values)
        if tensor.buffer.storage is Storage.TEMPORARY and (
            laid := _laid_out(tensor, stored, shape)
        ):
            found = Entrance(laid, grid, steps)


def _laid_out(tensor: Tensor, stored: Array, shape: tuple[int, ...]) -> Tensor | None:
    """The same bytes with the model's axes, if some order of those gives these numbers."""
    places = np.argsort(stored).reshape(shape)
    strides = [places.take(min(1, size - 1), axis).flat[0] for axis, size in enumerate(shape)]
    order = tuple(sorted(range(len(shape)), key=lambda axis: -strides[axis]))
    laid = replace(tensor, shape=shape, dim_order=order)
    return laid if np.array_equal(_stored(laid, places), np.arange(tensor.count)) else None


class ElementOrigins:
    """For each element of an output: which stored number it is, times a gain, plus a shift."""

    def __init__(self, program: Program, *, follows: bool = True) -> None:
        self.sources: list[Tensor] = []  # Flat.
        self._known: dict[Buffer, Array] = {}
        self._writers = {
            call.outputs[0].buffer: call
            for call in (program.kernels if follows else ())
            if len(call.outputs) == 1 and call.outputs[0].buffer.storage is Storage.TEMPORARY
        }
        self.outputs = list(map(self._of_port, program.outputs))

    def _of_port(self, port: Port) -> Array:
        origins, grid = self._of(port.tensor), port.quantization
        origins = origins.transpose(0, 3, 1, 2) if port.layout == "nhwc" else origins
        return (_dequantized(origins, grid.scale, grid.zero_point) if grid else origins).ravel()

    def _of(self, tensor: Tensor) -> Array:
        if tensor.buffer not in self._known:
            call = self._writers.get(tensor.buffer)
            if call and (origins := self._through(call)) is not None:
                self._known[tensor.buffer] = _stored(call.outputs[0], origins)
            else:
                origins = np.zeros(tensor.count, _ORIGIN)
                origins["source"], origins["place"] = len(self.sources), np.arange(tensor.count)
                origins["gain"], self._known[tensor.buffer] = 1, origins
                self.sources.append(replace(tensor, shape=(tensor.count,), dim_order=(0,)))
        return _viewed(tensor, self._known[tensor.buffer])

    def _through(self, call: KernelCall) -> Array | None:
        first, *rest = cast(Any, call.arguments)
        if call.operator == DEQUANTIZE and call.overload == "out":
            return _dequantized(self._of(first), *rest[:2])
        if call.inputs and _is_move(call):
            operand = list(map(self._of, first)) if isinstance(first, tuple) else self._of(first)
            return _MOVES[call.operator](operand, *rest)
        is_term = call.operator in ("aten::add", "aten::mul") and rest[1:] in ([], [1])
        if not is_term or not isinstance(rest[0], Tensor) or not rest[0].buffer.data:
            return None
        terms = rest[0].from_bytes(rest[0].buffer.data)
        origins = np.broadcast_to(self._of(first), call.outputs[0].shape).copy()
        if call.operator == "aten::mul":
            origins["gain"] *= terms
        origins["shift"] = (
            origins["shift"] * terms if call.operator == "aten::mul" else origins["shift"] + terms
        )
        return origins


def _dequantized(origins: Array, scale: float, zero_point: int) -> Array:
    result, step = origins.copy(), float(np.float32(scale))
    result["gain"], result["shift"] = origins["gain"] * step, (origins["shift"] - zero_point) * step
    return result


def without_dead_steps(program: Program) -> Program:
    """The NPU's jobs all stay, since they are known by their numbers."""
    needed, kept = {port.tensor.buffer for port in program.outputs}, []
    for step in reversed(program.steps):
        written = [tensor.buffer for tensor in step.outputs]
        is_wanted = any(x in needed or x.storage is Storage.STATE for x in written)
        if is_wanted or not isinstance(step, KernelCall):
            kept.append(step)
            needed.update(tensor.buffer for tensor in step.inputs)
    return replace(program, steps=tuple(reversed(kept)))
