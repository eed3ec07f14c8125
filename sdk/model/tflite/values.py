"""What a rule works with: the tensors of its operator, in the order of axes that it wants.

A file has its channels last, and PyTorch's layers first. An image stays in whichever order its last
layer left it, so that a chain of layers has no transposes between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from armsdk.model.rebuilt import keep
from armsdk.program.plan import Array
from armsdk.tflite.graph import Operator, Tensor
from armsdk.tflite.movement import Pairs
from armsdk.tflite.rules import RuleTable, fixed_array

TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


@dataclass(frozen=True)
class Held:
    value: torch.Tensor
    channels_first: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """As the file has it."""
        shape = tuple(self.value.shape)
        return tuple(shape[axis] for axis in TO_LAST) if self.channels_first else shape

    def axis(self, axis: int) -> int:
        """Where one of the file's axes is."""
        return TO_LAST[axis] if self.channels_first else axis % max(self.value.ndim, 1)

    def in_order(self, channels_first: bool) -> torch.Tensor:
        if channels_first == self.channels_first:
            return self.value
        if not channels_first:
            return self.value.permute(TO_LAST)
        image = (
            self.value
            if self.value.ndim == 4
            else self.value.reshape((1, 1, 1, 1, *self.shape)[-4:])
        )
        return image.permute(TO_FIRST)

    def like(self, value: torch.Tensor) -> "Held":
        return Held(value, self.channels_first)


RULES: RuleTable[Callable[..., Any]] = RuleTable()


class Values:
    """Also the moves of elements. The layer keeps each constant from its first call on."""

    def __init__(self, layer: nn.Module, held: dict[Tensor, Held]) -> None:
        self._layer, self._held = layer, held
        self._count = 0

    def __getitem__(self, tensor: Tensor) -> Held:
        return self._held[tensor] if tensor.data is None else Held(self.constant(tensor.data))

    def constant(self, values: Array) -> torch.Tensor:
        self._count += 1
        if not hasattr(self._layer, name := f"operand_{self._count}"):
            keep(self._layer, name, torch.tensor(np.array(values, order="C")))
        constant: torch.Tensor = getattr(self._layer, name)
        return constant

    def plain(self, tensor: Tensor) -> torch.Tensor:
        return self[tensor].in_order(False)

    def image(self, tensor: Tensor) -> torch.Tensor:
        """With its channels first."""
        if tensor.data is None:
            return self[tensor].in_order(True)
        shape = (1, 1, 1, 1, *tensor.shape)[-4:]
        return self.constant(fixed_array(tensor).reshape(shape).transpose(TO_FIRST))

    def alike(self, tensors: Sequence[Tensor]) -> tuple[list[torch.Tensor], bool]:
        """In one order of axes, and whether that has the channels first."""
        first = any(self[x].channels_first for x in tensors if x.data is None)
        first &= all(len(x.shape) <= 4 for x in tensors)
        return list(map(self.image if first else self.plain, tensors)), first

    def on_grid_of(self, tensor: Tensor, _: Operator) -> Held:
        return self[tensor]

    def view(self, held: Held, shape: Sequence[int]) -> Held:
        is_same = len(shape) == len(held.shape) and all(
            size in (-1, own) for size, own in zip(shape, held.shape, strict=True)
        )
        return held if is_same else Held(held.in_order(False).reshape(list(shape)))

    def take(self, held: Held, axis: int, positions: Sequence[int]) -> Held:
        axis, steps = held.axis(axis), set(np.diff(positions).tolist()) or {1}
        if len(steps) > 1 or not (step := steps.pop()):
            return held.like(held.value.index_select(axis, self.constant(np.array(positions))))
        cut = slice(min(positions), max(positions) + 1, abs(step))
        value = held.value[(*[slice(None)] * axis, cut)]
        return held.like(value if step > 0 else value.flip(axis))

    def permute(self, held: Held, axes: Sequence[int]) -> Held:
        return Held(held.value.permute(list(map(held.axis, axes))))

    def join(self, parts: Sequence[Held], axis: int) -> Held:
        joined = next((part for part in parts if part.channels_first), parts[0])
        values = [part.in_order(joined.channels_first) for part in parts]
        return joined.like(torch.cat(values, joined.axis(axis)))

    def repeat(self, held: Held, counts: Sequence[int]) -> Held:
        return Held(held.in_order(False).repeat(list(counts)))

    def padded(self, tensor: Tensor, pairs: Pairs, code: float) -> Held:
        held = self[tensor]
        pairs = [pairs[axis] for axis in TO_FIRST] if held.channels_first else pairs
        amounts = [int(amount) for pair in reversed(pairs) for amount in pair]
        while amounts[-2:] == [0, 0]:
            del amounts[-2:]
        return held.like(F.pad(held.value, amounts, value=code)) if amounts else held
