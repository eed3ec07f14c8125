"""The moves of elements as TOSA operators."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armsdk.lower.tflite.operators.importer import IMPORTS, Importer, offset_of
from armsdk.lower.tflite.operators.tables import tabulated
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.movement import MOVEMENTS, Pairs
from armsdk.tflite.rules import fixed
from armsdk.tosa import DType, Value, constant

_MOST_PIECES = 32


@dataclass(frozen=True)
class NpuMoves:
    b: Importer

    def __getitem__(self, tensor: Tensor) -> Value:
        return self.b[tensor]

    def on_grid_of(self, tensor: Tensor, operator: Operator) -> Value:
        alone = copy.deepcopy(operator.stored)
        alone.builtinOptions.axis = 0
        return tabulated(self.b, replace(operator, inputs=(tensor,), stored=alone), tensor)

    def view(self, value: Value, shape: Sequence[int]) -> Value:
        rest = value.count // abs(math.prod(shape))
        return self.b.reshape(value, [rest if size == -1 else size for size in shape])

    def take(self, value: Value, axis: int, positions: Sequence[int]) -> Value:
        pieces = list(_runs(positions))
        if not 0 < len(pieces) <= _MOST_PIECES:
            raise ValueError("it picks elements in no regular order")
        parts = [self._run(value, axis, piece) for piece in pieces]
        return self.join(parts, axis)

    def permute(self, value: Value, axes: Sequence[int]) -> Value:
        return self.b.transpose(value, axes)

    def join(self, values: Sequence[Value], axis: int) -> Value:
        return self.b.concat(values, axis) if len(values) > 1 else values[0]

    def repeat(self, value: Value, counts: Sequence[int]) -> Value:
        return self.b.tile(value, counts)

    def padded(self, tensor: Tensor, pairs: Pairs, code: float) -> Value:
        return self.b.pad(self.b[tensor], pairs, int(code) - offset_of(tensor))

    def _run(self, value: Value, axis: int, run: range) -> Value:
        b, shape, step = self.b, value.shape, abs(run.step)
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        # Of each group of `step` elements, one is kept. The groups must lie inside the tensor.
        start = min(min(run), shape[axis] - len(run) * step)
        if start < 0:
            return self.join([self._run(value, axis, part) for part in (run[:-1], run[-1:])], axis)
        size = (*shape[:axis], len(run) * step, *shape[axis + 1 :])
        if size != shape:
            value = b.slice(value, [start * (i == axis) for i in range(len(shape))], size)
        if step > 1:
            groups = b.reshape(value, (outer, len(run), step, inner))
            value = b.slice(groups, (0, 0, min(run) - start, 0), (outer, len(run), 1, inner))
            value = b.reshape(value, (*shape[:axis], len(run), *shape[axis + 1 :]))
        return b.add("REVERSE", [value], axis=axis) if run.step < 0 and len(run) > 1 else value


def _runs(positions: Sequence[int]) -> Iterator[range]:
    """Evenly spaced stretches."""
    start = 0
    while start < len(positions):
        first, count = positions[start], 1
        step = positions[start + 1] - first if start + 1 < len(positions) else 0
        while (
            step
            and start + count < len(positions)
            and positions[start + count] == first + count * step
        ):
            count += 1
        yield range(first, first + count * (step or 1), step or 1)
        start += count


@IMPORTS.of(*MOVEMENTS.keys() - {"RESIZE_NEAREST_NEIGHBOR"})
def move(b: Importer, operator: Operator, *inputs: Tensor) -> Value | list[Value]:
    return MOVEMENTS[operator.kind](NpuMoves(b), operator, *inputs)  # type: ignore[no-any-return]


@IMPORTS.of("GATHER")
def gather(b: Importer, operator: Operator, x: Tensor, indices: Tensor) -> Value:
    axis, batch_axes = operator.option("axis") % len(x.shape), operator.option("batchDims")
    if not batch_axes and indices.data is not None:
        positions = indices.data.ravel().tolist()
        if not all(0 <= position < x.shape[axis] for position in positions):
            raise ValueError("an index is out of range")
        if axis or len(list(_runs(positions))) <= _MOST_PIECES:
            return NpuMoves(b).take(b[x], axis, positions)
    positions = b.low_half(indices)
    if axis != batch_axes or positions.dtype is not DType.INT32:
        raise ValueError("it gathers along a later axis than its first")
    batch, depth = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    table = b.reshape(b[x], (batch, x.shape[axis], depth))
    positions = b.reshape(positions, (batch, positions.count // batch))
    return b.add("GATHER", [table, positions], shape=(*positions.shape, depth))


@IMPORTS.of("SCATTER_ND")
def scatter(b: Importer, operator: Operator, indices: Tensor, x: Tensor, _shape: Tensor) -> Value:
    rows, positions = operator.output.shape[0], np.ravel(fixed(indices))
    if indices.shape[-1] != 1 or len({*positions} & {*range(rows)}) < len(positions):
        raise ValueError("its indices are not different rows of its result")
    updates = b.reshape(b[x], (1, len(positions), b[x].count // len(positions)))
    zeros = constant(np.full((1, rows, updates.shape[2]), -offset_of(x)), updates.dtype)
    return b.add("SCATTER", [zeros, constant(positions[None], DType.INT32), updates])
