"""Adds the nodes of a mend, and remembers how it changed a tensor."""

import math

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import Inserter, Replacement
from armsdk.lower.graph.pins import pin_recoding
from armsdk.lower.rewrite.scales.moves import shape_of

aten = torch.ops.aten


class ScaleEdits(Replacement):
    """Adds nodes in front of `before`, which reports attribute to the layer of `origin`."""

    def __init__(self, module: GraphModule, before: Node, origin: Node) -> None:
        Inserter.__init__(self, before, origin)
        self._module, self._fake_mode = module, origin.meta["val"].fake_mode

    def reshaped(self, node: Node, shape: torch.Size) -> Node:
        return node if shape_of(node) == shape else self(aten.reshape.default, node, list(shape))

    def times(self, node: Node, gain: Tensor) -> Node:
        return node if (gain == 1).all() else self(aten.mul.Tensor, node, self._term(gain))

    def plus(self, node: Node, shift: Tensor) -> Node:
        return self(aten.add.Tensor, node, self._term(shift)) if shift.any() else node

    def _term(self, values: Tensor) -> Node:
        return self.constant(torch.atleast_1d(compact(values)).float().contiguous())


def compact(values: Tensor) -> Tensor:
    """With size 1 along each axis on which nothing changes."""
    for axis in range(values.dim()):
        if (values == (first := values.narrow(axis, 0, 1))).all():
            values = first
    return values


def note_recoding(node: Node, gain: Tensor, shift: Tensor | None = None) -> None:
    """Where the model had `x`, the node now gives `x * gain + shift`."""
    pin_recoding(node, compact(gain).tolist(), 0 if shift is None else compact(shift).tolist())


def as_columns(values: Tensor, columns: tuple[int, ...]) -> Tensor | None:
    """In that shape, if the values change along no other axis."""
    values = compact(values)
    shape = torch.broadcast_shapes(values.shape, columns)
    return values.expand(shape).reshape(columns) if shape.numel() == math.prod(columns) else None
