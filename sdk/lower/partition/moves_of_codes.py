"""Movements that the NPU can take over in a quantized graph, which leaves every code as it was."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from armsdk.lower.graph.editing import (
    DEQUANTIZE,
    QUANTIZE,
    Inserter,
    calls,
    constant_value,
    is_call,
)
from armsdk.lower.graph.varying import varying_nodes
from armsdk.lower.quantize.quantizer import mark_quantized

aten = torch.ops.aten

_MOST_SLICES = 16
_LARGEST_MATRIX = 2**20


class CodeMover:
    """Adds calls that keep the scale of `grid`, each between a dequantize and a quantize."""

    def __init__(self, before: Node, origin: Node, grid: Sequence[Any]) -> None:
        self.add, self._grid = Inserter(before, origin), grid
        self._fake_mode = before.graph.find_nodes(op="placeholder")[0].meta["val"].fake_mode

    def dequantized(self, codes: Node) -> Node:
        return self.add(DEQUANTIZE, codes, *self._grid)

    def __call__(self, target: Any, codes: Any, *args: Any, **kwargs: Any) -> Node:
        is_list = isinstance(codes, list)
        values = list(map(self.dequantized, codes)) if is_list else self.dequantized(codes)
        moved = self.add(target, values, *args, **kwargs)
        mark_quantized(moved)
        with self._fake_mode:
            moved.meta["val"] = target(*map_arg(moved.args, _blank), **kwargs)
        return self.add(QUANTIZE, moved, *self._grid)


def replace_constant_indexing(module: GraphModule, has_gather: bool) -> None:
    """x[:, [2, 1, 0]] becomes slices, or a product with ones and zeros if it would take many."""
    varying = varying_nodes(module)
    for node in calls(module, aten.index.Tensor, aten.index_select.default):
        source: Any = node.args[0]
        indices: Any = node.args[1]
        shape = shape_of(source)
        if node.target is aten.index_select.default:
            indices = [None] * (indices % max(len(shape), 1)) + [node.args[2]]
        is_gathered = has_gather and (node.target is aten.index_select.default or all(indices))
        keeps_codes = is_call(source, DEQUANTIZE) and all(
            is_call(user, QUANTIZE) and user.args[1:] == source.args[1:] for user in node.users
        )
        is_constant = varying.isdisjoint(indices)
        if (
            keeps_codes
            and is_constant
            and not is_gathered
            and (found := _positions(module, shape, indices))
        ):
            _select(module, node, source, *found)
    module.graph.eliminate_dead_code()


def shape_of(node: Node) -> torch.Size:
    while is_call(node, QUANTIZE) or is_call(node, DEQUANTIZE):
        node = node.all_input_nodes[0]
    if node.op == "get_attr":
        return torch.Size(operator.attrgetter(str(node.target))(node.graph.owning_module).shape)
    if "val" not in node.meta:  # A movement for the interface.
        return torch.Size(node.target(*map_arg(node.args, _blank)).shape)  # type: ignore[operator]
    return torch.Size(map(int, node.meta["val"].shape))  # Passes leave some sizes symbolic.


def _blank(node: Node) -> Tensor:
    """For an operand of a movement, which is dequantized data or else holds indices."""
    return torch.zeros(
        shape_of(node), dtype=torch.float if is_call(node, DEQUANTIZE) else torch.long
    )


def _positions(
    module: GraphModule, shape: torch.Size, indices: Sequence[Node | None]
) -> tuple[list[int], Tensor] | None:
    """The source's shape with the indexed axes as one in the middle, and the positions along it."""
    axes = [axis for axis, index in enumerate(indices) if index]
    values: list[Any] = [constant_value(module, index) for index in indices if index]
    first, end = axes[0], axes[-1] + 1
    if len(axes) != end - first or end > len(shape):
        return None
    folded = [math.prod(part) for part in (shape[:first], shape[first:end], shape[end:])]
    positions = torch.arange(folded[1]).view(shape[first:end])[tuple(values)].flatten()
    return (folded, positions) if len(positions) else None


def _select(
    module: GraphModule, node: Node, source: Node, folded: list[int], positions: Tensor
) -> None:
    runs = positions.tensor_split((positions.diff() != 1).nonzero().flatten() + 1)
    if len(runs) > _MOST_SLICES and len(positions) * folded[1] > _LARGEST_MATRIX:
        return
    move = CodeMover(node, node, source.args[1:])
    codes = move(aten.reshape.default, source.args[0], folded)
    if len(runs) <= _MOST_SLICES:
        parts = [move(aten.slice.Tensor, codes, 1, int(x[0]), int(x[-1]) + 1) for x in runs]
        codes = move(aten.cat.default, parts, 1) if len(parts) > 1 else parts[0]
    else:
        name = f"_{node.name}_selection"
        module.register_buffer(name, (positions[:, None] == torch.arange(folded[1])).char())
        with module.graph.inserting_before(node):
            ones = move.add(DEQUANTIZE, module.graph.get_attr(name), 1.0, 0, -127, 127, torch.int8)
        codes = move(aten.linear.default, move(aten.permute.default, codes, [0, 2, 1]), ones)
        codes = move(aten.permute.default, codes, [0, 2, 1])
    codes = move(aten.reshape.default, codes, list(shape_of(node)))
    for user in list(node.users):
        user.replace_all_uses_with(codes)
