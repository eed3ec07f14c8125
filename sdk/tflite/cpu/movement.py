"""The moves of elements as CPU kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armsdk.program import plan
from armsdk.program.builder import view
from armsdk.tflite.cpu.codes import KERNELS, real_values, stored_as
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.movement import MOVEMENTS, Pairs
from armsdk.tflite.steps import Steps


@dataclass(frozen=True)
class _Moves:
    steps: Steps
    view = staticmethod(view)

    def __getitem__(self, tensor: Tensor) -> plan.Tensor:
        return self.steps[tensor]

    def on_grid_of(self, tensor: Tensor, operator: Operator) -> plan.Tensor:
        return stored_as(self.steps, real_values(self.steps, tensor), operator.output)

    def take(self, value: plan.Tensor, axis: int, positions: Sequence[int]) -> plan.Tensor:
        shape = [*value.shape[:axis], len(positions), *value.shape[axis + 1 :]]
        if positions and (np.diff(positions) == 1).all():
            bounds = positions[0], positions[-1] + 1, 1
            return self.steps.call("slice_copy.Tensor_out", value, axis, *bounds, shape=shape)
        index = self.steps.constant(positions, np.int64)
        return self.steps.call("index_select.out", value, axis, index, shape=shape)

    def permute(self, value: plan.Tensor, axes: Sequence[int]) -> plan.Tensor:
        return self.steps.permute(value, axes)

    def join(self, values: Sequence[plan.Tensor], axis: int) -> plan.Tensor:
        shape = list(values[0].shape)
        shape[axis] = sum(value.shape[axis] for value in values)
        return self.steps.call("cat.out", tuple(values), axis, shape=shape)

    def repeat(self, value: plan.Tensor, counts: Sequence[int]) -> plan.Tensor:
        shape = np.multiply(value.shape, counts).tolist()
        return self.steps.call("repeat.out", value, tuple(counts), shape=shape)

    def padded(self, tensor: Tensor, pairs: Pairs, code: float) -> plan.Tensor:
        return pad(self.steps, self.steps[tensor], pairs, code)


def pad(steps: Steps, value: plan.Tensor, pairs: Pairs, fill: float) -> plan.Tensor:
    """Negative amounts crop."""
    for axis, (before, after) in enumerate(pairs):
        if min(before, after) < 0:  # ExecuTorch's own kernel refuses those.
            kept = range(max(-before, 0), value.shape[axis] + min(after, 0))
            value = _Moves(steps).take(value, axis, kept)
    pairs = [(max(before, 0), max(after, 0)) for before, after in pairs]
    if not np.any(pairs):
        return value
    shape = [size + sum(pair) for size, pair in zip(value.shape, pairs, strict=True)]
    amounts = tuple(amount for pair in reversed(pairs) for amount in pair)
    return steps.call("constant_pad_nd.out", value, amounts, fill, shape=shape)


@KERNELS.of(*MOVEMENTS)
def move(steps: Steps, operator: Operator, *inputs: Tensor) -> plan.Tensor | list[plan.Tensor]:
    return MOVEMENTS[operator.kind](_Moves(steps), operator, *inputs)  # type: ignore[no-any-return]


@KERNELS.of("GATHER", "EMBEDDING_LOOKUP")
def gather(steps: Steps, operator: Operator, *inputs: Tensor) -> plan.Tensor:
    x, positions = inputs if operator.kind == "GATHER" else inputs[::-1]
    if operator.option("batchDims"):
        raise ValueError("it has batch dimensions")
    axis = operator.option("axis") % len(x.shape)
    index = view(steps.cast(steps[positions], np.int64), [-1])
    shape = [*x.shape[:axis], index.count, *x.shape[axis + 1 :]]
    table = steps[x] if x.dtype == operator.output.dtype else real_values(steps, x)
    return steps.call("index_select.out", table, axis, index, shape=shape)
