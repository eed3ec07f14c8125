"""What a decoder does with its position: write a row of the cache, and turn by an angle."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.lower.graph.editing import Replacement, add_weight, calls
from armsdk.lower.graph.kinds import RESHAPES, is_float, kind

aten = torch.ops.aten

_MOST_TABLE_ELEMENTS = 1 << 22


@torch.no_grad()
def tabulate_angles(module: GraphModule) -> None:
    """Sines and cosines of a position become rows of a table, with one for each place in the cache.

    Quantized, an angle of a hundred radians would keep too few bits.
    """
    writes = calls(module, aten.index_copy.default)
    if not writes or not calls(module, aten.sin.default, aten.cos.default):
        return
    owners = _owners(module)
    lengths: dict[Node, int] = {}
    for write in writes:
        arguments: Any = write.args
        cache, axis, index, _ = arguments
        length, position = cache.meta["val"].shape[axis], owners.get(index)
        if position and position not in lengths:
            (rows,) = _tables(module, position, [index], length + 1)
            if torch.equal(rows.amin(1), torch.arange(length + 1)):
                lengths[position] = length
    for position, length in lengths.items():
        ends = _ends_of_angles({x for x, owner in owners.items() if owner is position}, module)
        if length * sum(x.meta["val"].numel() for x in ends) <= _MOST_TABLE_ELEMENTS:
            for node, table in zip(ends, _tables(module, position, ends, length), strict=True):
                add, stored = Replacement(module, node), add_weight(module, node, table)
                row = add(aten.embedding.default, stored, add(aten.reshape.default, position, [1]))
                node.replace_all_uses_with(
                    add(aten.reshape.default, row, list(node.meta["val"].shape))
                )
    module.graph.eliminate_dead_code()
    module.recompile()


def _owners(module: GraphModule) -> dict[Node, Node]:
    """The first single integer on which a node depends, if all else that it reads is constant."""
    owners: dict[Node, Node] = {}
    for node in module.graph.nodes:
        found = {owners.get(x) for x in node.all_input_nodes if x.op != "get_attr"}
        value = node.meta.get("val")
        if not isinstance(value, Tensor) or node.op in ("get_attr", "output"):
            continue
        if len(found) == 1 and (owner := found.pop()) and not node.is_impure():
            owners[node] = owner
        elif value.numel() == 1 and value.dtype in (torch.int32, torch.int64):
            owners[node] = node
    return owners


def _ends_of_angles(nodes: set[Node], module: GraphModule) -> list[Node]:
    """The last values that come from a sine or a cosine, short of each reader's own reshapes."""
    turned: set[Node] = set()
    for node in filter(nodes.__contains__, module.graph.nodes):
        if kind(node) in ("sin", "cos") or turned.intersection(node.all_input_nodes):
            turned.add(node)
    ends = set()
    for node in turned:
        if is_float(node) and not turned.issuperset(node.users):
            while kind(node) in RESHAPES:
                node = node.all_input_nodes[0]
            ends.add(node)
    return [node for node in module.graph.nodes if node in ends]


def _tables(module: GraphModule, position: Node, ends: Sequence[Node], length: int) -> list[Tensor]:
    """Each of `ends` as one row for every position."""
    needed = set(ends)
    for node in reversed(module.graph.nodes):
        if node in needed and node is not position:
            needed.update(node.all_input_nodes)
    steps = [node for node in module.graph.nodes if node in needed and node is not position]
    interpreter, like, rows = Interpreter(module), position.meta["val"], []
    for number in range(length):
        interpreter.env = {position: torch.full(like.shape, number, dtype=like.dtype)}
        for node in steps:
            interpreter.env[node] = interpreter.run_node(node)
        rows.append([torch.as_tensor(interpreter.env[node]).flatten() for node in ends])
    return [torch.stack(column) for column in zip(*rows, strict=True)]


def write_rows(module: GraphModule) -> None:
    """index_copy becomes a write of whole rows of a matrix, for which nothing is transposed."""
    places: dict[tuple[Any, ...], Node] = {}
    for node in calls(module, aten.index_copy.default):
        arguments: Any = node.args
        cache, axis, index, source = arguments
        shape = cache.meta["val"].shape
        if not is_float(node) or not shape or index.meta["val"].dim() != 1:
            continue
        axis %= len(shape)
        outer, length, width = shape[:axis].numel(), shape[axis], shape[axis + 1 :].numel()
        add = Replacement(module, node)
        if (index, outer, length) not in places:
            starts = add_weight(module, node, torch.arange(outer)[:, None] * length)
            rows = add(aten.reshape.default, add(aten.add.Tensor, starts, index), [-1])
            places[index, outer, length] = rows
        matrix, new = (add(aten.reshape.default, x, [-1, width]) for x in (cache, source))
        written = add(aten.index_put.default, matrix, [places[index, outer, length]], new)
        node.replace_all_uses_with(add(aten.reshape.default, written, list(shape)))
    module.graph.eliminate_dead_code()
    module.recompile()
