"""Small graphs that each lean on one of the NPU model's rules, side by side in one program."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np

from armsdk.boards import Board
from armsdk.lower.compile.vela import VelaError, VelaSettings, run_vela
from armsdk.program.plan import Buffer, DelegateCall, Port, Program, Tensor
from armsdk.program.stream import StreamTensor
from armsdk.tosa import Builder, DType, Rounding, Value, constant, write_graph

COPY_CASE = "8-bit table"  # It writes each byte of its output once, and nothing else.

_SHAPE = (1, 6, 6, 16)
_WINDOW: dict[str, Any] = {"stride": (1, 1), "pad": (1, 1, 1, 1)}


def _random(shape: tuple[int, ...], dtype: DType = DType.INT8) -> Value:
    return constant(np.random.default_rng(0).integers(-127, 128, shape), dtype)


def _convolve(b: Builder, kind: str, weights: Value, dtype: DType, shift: int) -> Value:
    """Its scale is one for which rounding twice and rounding once differ."""
    narrow = dtype is DType.INT8
    sums_type = DType.INT32 if narrow else DType.INT48
    zero_points = [constant([3 if narrow else 0], dtype), constant([0], DType.INT8)]
    operands = [b.input(dtype, _SHAPE), weights, _random(_SHAPE[3:], sums_type), *zero_points]
    sums = b.add(kind, operands, sums_type, acc_type=sums_type, dilation=(1, 1), **_WINDOW)
    if narrow:
        return b.rescale(sums, dtype, 0x5A82_7999, 31 + shift, rounding=Rounding.DOUBLE)
    return b.rescale(sums, dtype, 0x5A82, 15 + shift, scale32=False)


def _average(b: Builder) -> Value:
    operands = [b.input(DType.INT8, _SHAPE), *[constant([0], DType.INT8)] * 2]
    return b.add("AVG_POOL2D", operands, kernel=(3, 3), acc_type=DType.INT32, **_WINDOW)


def _add(b: Builder, dtype: DType, multiplier: int) -> Value:
    left = b.rescale(b.input(dtype, _SHAPE), DType.INT32, shift=20)
    right = b.rescale(b.input(dtype, _SHAPE), DType.INT32, multiplier, 19)
    return b.rescale(b.binary("ADD", left, right), dtype, shift=42)


def _table(b: Builder) -> Value:
    return b.add("TABLE", [b.input(DType.INT8, _SHAPE), _random((256,))])


def _product(b: Builder) -> Value:
    return b.multiply(b.input(DType.INT32, _SHAPE), b.input(DType.INT32, _SHAPE), shift=33)


_CASES: dict[str, Callable[[Builder], Value]] = {
    COPY_CASE: _table,
    "convolution": lambda b: _convolve(b, "CONV2D", _random((16, 3, 3, 16)), DType.INT8, 10),
    "16-bit convolution": lambda b: _convolve(
        b, "CONV2D", _random((16, 3, 3, 16)), DType.INT16, 10
    ),
    "depthwise convolution": lambda b: _convolve(
        b, "DEPTHWISE_CONV2D", _random((3, 3, 16, 1)), DType.INT8, 8
    ),
    "padded average": _average,
    "padded maximum": lambda b: b.add(
        "MAX_POOL2D", [b.input(DType.INT8, _SHAPE)], kernel=(3, 3), **_WINDOW
    ),
    "scaled addition": lambda b: _add(b, DType.INT8, 0x5A82_7999),
    "transpose": lambda b: b.transpose(b.input(DType.INT8, _SHAPE), (0, 3, 1, 2)),
    # In these two, the NPU model disagrees with the TOSA reference, and only hardware can say why.
    "whole-operand-scales": lambda b: _add(b, DType.INT16, 1 << 30),
    "double-rounded-product": _product,
}


def case_program(board: Board) -> tuple[Program, list[str]]:
    """One delegate for each case that Vela compiles for this NPU, and the names of those."""
    settings = VelaSettings.for_board(board, board.memory_modes[0])
    numbers = count()
    calls: dict[str, DelegateCall] = {}

    def tensors(slots: tuple[StreamTensor, ...]) -> Iterator[Tensor]:
        for slot in slots:
            yield Tensor(Buffer(next(numbers), slot.size), np.dtype(np.uint8), (slot.size,), (0,))

    for name, make in _CASES.items():
        builder = Builder()
        graph = write_graph(builder.finish(make(builder)))
        try:
            compiled = run_vela(graph, settings)
        except VelaError:
            if name == COPY_CASE:
                raise
            continue
        stream = compiled.stream
        inputs, outputs = tuple(tensors(stream.inputs)), tuple(tensors(stream.outputs))
        calls[name] = DelegateCall(len(calls), stream, inputs, outputs, compiled.vela_cycles)
    program = Program(
        inputs=tuple(Port(tensor) for call in calls.values() for tensor in call.inputs),
        outputs=tuple(Port(tensor) for call in calls.values() for tensor in call.outputs),
        steps=tuple(calls.values()),
        npu=settings.npu,
        memory_mode=settings.memory_mode,
    )
    return program, list(calls)
