"""Raw columns that reach their layers through pools, or joined to computed features."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.building import as_columns
from armsdk.lower.rewrite.scales.layers import WeightedLayer, layer_of
from armsdk.lower.rewrite.scales.moves import PADS, is_move, moved, operands, shape_of
from armsdk.lower.rewrite.scales.pools import is_pool, pooled_labels

FOREIGN = -1  # The label of what comes from elsewhere.


@dataclass(frozen=True)
class Route:
    """The columns of `start` are numbered, and the numbers follow them."""

    start: Node
    columns: tuple[int, ...]  # Their shape in `start`.
    labels: dict[Node, Tensor]  # For each node on the way, of each element.
    layers: dict[WeightedLayer, Tensor]  # For each layer at the end, of each column.

    @property
    def others(self) -> set[Node]:
        """What is joined on the way."""
        return {x for node in self.labels for x in operands(node)} - {self.start, *self.labels}


def routes_from(module: GraphModule, start: Node, head: Collection[Node]) -> Iterator[Route]:
    for first in [user for user in start.users if user not in head and _passes(user)]:
        path = [first]
        while len(path[-1].users) == 1 and _passes(*path[-1].users):
            path += path[-1].users
        layers = [layer_of(module, user) for user in path[-1].users]
        readers = [x for x in layers if x and path[-1] not in x.node.all_input_nodes[1:]]
        if readers and len(readers) == len(layers):
            shape = shape_of(start)
            # The columns lie along one axis, or each element is one.
            shapes = [(n, *[1] * (len(shape) - 1 - axis)) for axis, n in enumerate(shape)]
            found = (_followed(module, start, x, path, readers) for x in (*shapes, tuple(shape)))
            if routes := list(filter(None, found)):
                yield max(routes, key=lambda route: torch.Size(route.columns).numel())


def _passes(node: Node) -> bool:
    return is_pool(node) or (is_move(node) and not is_any(node, PADS))


def _followed(
    module: GraphModule,
    start: Node,
    columns: tuple[int, ...],
    path: list[Node],
    layers: list[WeightedLayer],
) -> Route | None:
    numbers = torch.arange(torch.Size(columns).numel()).view(columns).expand(shape_of(start))
    labels: dict[Node, Tensor] = {}

    def label_of(node: Node) -> Tensor:
        foreign = torch.full(shape_of(node), FOREIGN)
        return numbers if node is start and not labels else labels.get(node, foreign)

    for node in path:
        if is_pool(node):
            found = pooled_labels(node, label_of(node.all_input_nodes[0]))
        else:
            found = moved(module, node, label_of, fill=FOREIGN)
        if found is None:
            return None
        labels[node] = found
    ends = {layer: as_columns(labels[path[-1]], layer.columns) for layer in layers}
    known = {layer: which for layer, which in ends.items() if which is not None}
    return Route(start, columns, labels, known) if len(known) == len(layers) else None


def looked_up(values: Tensor, labels: Tensor, foreign: float) -> Tensor:
    """The value of each label's column."""
    return values.flatten()[labels].where(labels != FOREIGN, foreign)
