"""Scales up the narrow parts of a join that only layers read. Their weights undo that."""

import math
import operator

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.building import ScaleEdits, as_columns, note_recoding
from armsdk.lower.rewrite.scales.joins import Joins
from armsdk.lower.rewrite.scales.layers import WeightedLayer, layer_of
from armsdk.lower.rewrite.scales.moves import (
    is_float32,
    is_join,
    is_move,
    moved,
    operands,
    reached,
    readers,
)
from armsdk.lower.rewrite.scales.pieces import Origins
from armsdk.lower.rewrite.scales.pools import is_pool, run_on
from armsdk.lower.rewrite.scales.spreads import UNEVEN, Spreads

aten = torch.ops.aten

_RECTIFIERS = (aten.relu, aten.leaky_relu)

Gains = dict[Node, Tensor]  # For each element, as a power of two. NaN for padding, which takes any.


def widen_narrow_parts(module: GraphModule, spreads: Spreads) -> list[Node]:
    """Gives the joins."""
    mended = []
    for join in [node for node in reversed(module.graph.nodes) if is_join(node) and is_move(node)]:
        if join.users and _widen(module, join, spreads):
            mended.append(join)
    return mended


def _widen(module: GraphModule, join: Node, spreads: Spreads) -> bool:
    joins, span = Joins(module, spreads), spreads[join].span
    if not joins.is_uneven(join):
        return False
    powers = dict.fromkeys(joins.parts(join), 0)
    for part in powers:
        if part.op != "get_attr" and 0 < (own := spreads.least_span(part)) < span:
            powers[part] = math.floor(math.log2(span / own))
    origins = Origins(module, join, joins.joined)
    gains = {join: origins.spread_out(powers)}
    layers = _layers_after(module, join, gains)
    if not layers or max(x.loss(torch.ones(()), 1 / g) for x, g in layers.items()) < UNEVEN:
        return False
    products: dict[Node, Tensor] = {}

    def widened(part: Node, piece: Node) -> Node:
        gain = torch.tensor(2.0 ** powers[part]).double()
        if (product := ScaleEdits(module, join, join).times(piece, gain)) is not piece:
            products[product] = gain
        return product

    if not (result := origins.rebuilt(widened)):
        return False
    join.replace_all_uses_with(result)
    gains[result] = gains.pop(join)
    for layer, gain in layers.items():
        layer.read(layer.source, gain)
    for node, gain in gains.items():
        note_recoding(node, gain.nan_to_num().exp2())
    spreads.stale.update(
        reached(products, lambda node: () if node is result else node.users), gains
    )
    module.graph.eliminate_dead_code()
    for product, gain in products.items():
        _fold(module, product, gain)
    return True


def _layers_after(
    module: GraphModule, join: Node, gains: Gains
) -> dict[WeightedLayer, Tensor] | None:
    """With the factor of each column. None if anything reads the join that cannot undo them."""
    layers = {}
    waiting = set(readers(join))
    while waiting:
        node = min(waiting)
        waiting.remove(node)
        sources = [x for x in operands(node) if x in gains]
        if layer := layer_of(module, node):
            gain = _by_column(gains[layer.source], layer) if sources == [layer.source] else None
            if gain is None:
                return None
            layers[layer] = gain.exp2()
            continue
        if is_move(node) and not is_join(node):
            gains[node] = moved(module, node, gains.__getitem__, fill=math.nan)
        elif (passed := _passed_through(node, gains)) is not None:
            gains[node] = passed
        else:
            return None
        waiting.update(readers(node))
    return layers


def _by_column(powers: Tensor, layer: WeightedLayer) -> Tensor | None:
    axes = [axis - len(layer.columns) for axis, size in enumerate(layer.columns) if size == 1]
    known = powers.nan_to_num(0).amax(axes, keepdim=True) if axes else powers.nan_to_num(0)
    return as_columns(powers.where(~powers.isnan(), known), layer.columns)


def _passed_through(node: Node, gains: Gains) -> Tensor | None:
    if not _is_proportional(node):
        return None
    factors = gains[node.all_input_nodes[0]].nan_to_num(0).exp2()
    up, down, level = (run_on(node, x) for x in (factors, 1 / factors, torch.ones(())))
    return (up / level).log2().round() if torch.allclose(up * down, level.square()) else None


def _is_proportional(node: Node) -> bool:
    """A positive factor passes through it, where all that it combines has the same one."""
    return is_pool(node) or (is_any(node, _RECTIFIERS) and is_float32(node))


def _fold(module: GraphModule, product: Node, gain: Tensor) -> None:
    """Into the weights of the layer that makes its operand, if nothing else would notice."""
    path = [operands(product)[0]]
    while len(path[-1].users) == 1 and _passes_gain(path[-1]):
        path.append(operands(path[-1])[0])
    layer = layer_of(module, path[-1]) if len(path[-1].users) == 1 else None
    if layer and not layer.is_recurrent:
        layer.give(gain, torch.zeros(()).double())
        for node in path[:-1]:
            note_recoding(node, gain)
        product.replace_all_uses_with(path[0])
        module.graph.erase_node(product)


def _passes_gain(node: Node) -> bool:
    """An item of a split does not, since the other items would change with it."""
    is_plain_move = is_move(node) and not is_join(node) and node.target is not operator.getitem
    return is_plain_move or _is_proportional(node)
