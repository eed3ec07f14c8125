"""Inputs with a large offset, or with columns of very different scale.

One grid over such an input leaves a column few codes or none. So the CPU runs the model's own
normalisation before it quantizes, or else centres and evens the columns for the layer that reads
them, whose weights undo that.
"""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.rewrite.scales.affine import affine_of
from armsdk.lower.rewrite.scales.building import ScaleEdits, as_columns, note_recoding
from armsdk.lower.rewrite.scales.layers import WeightedLayer, layer_of
from armsdk.lower.rewrite.scales.moves import is_move, moved, operands, reached, readers, shape_of
from armsdk.lower.rewrite.scales.ports import Ports, pin_between
from armsdk.lower.rewrite.scales.routes import FOREIGN, Route, looked_up, routes_from
from armsdk.lower.rewrite.scales.spreads import UNEVEN, Spread, Spreads, doubt

_REASON = "It converts an input that has a large offset, or columns of different scales."
# A column that hardly matters keeps room for values that calibration did not show.
_LEAST_SHARE = 1 / 4
_BEARABLE_NOISE = 1e-3  # Of the power of a channel.
_WORTH_ONE_MORE_STEP = 2  # Where the CPU converts the input anyway.


def candidates(ports: Ports, head: set[Node]) -> set[Node]:
    """What must be measured."""
    ends = [
        node
        for node in head
        if (node.op != "placeholder" and _is_computed_on(node, head))
        or any(layer_of(ports.module, reader) for reader in node.users)
        or any(routes_from(ports.module, node, head))
    ]
    return reached(ends, lambda node: ports.upstream(node, head))


def mend_inputs(ports: Ports, head: set[Node], nodes: set[Node], spreads: Spreads) -> list[int]:
    """`nodes` are the candidates. Gives the positions of the inputs that the CPU now converts."""
    module = ports.module
    in_float: set[Node] = set()
    after_float: set[Node] = set()
    wanted: dict[WeightedLayer, tuple[Tensor, Tensor]] = {}
    # For each element, the widest grid that it has been on, in its present unit.
    grids: dict[Node, Tensor] = {}

    def threshold(node: Node) -> float:
        return (_WORTH_ONE_MORE_STEP if node in after_float else UNEVEN) * doubt(spreads.count)

    for node in sorted(nodes):
        span, affine = spreads[node].span, affine_of(module, node)
        own = torch.full(shape_of(node), span, dtype=torch.float64)
        if affine:
            grids[node] = own.maximum(grids[affine.source] * affine.gain.abs())
        elif is_move(node):
            grids[node] = own.maximum(moved(module, node, lambda x: grids.get(x, _none(x)), 0))
        else:
            grids[node] = own
        if after_float.intersection(operands(node)):
            after_float.add(node)
        is_lossy = 0 < threshold(node) * span <= grids[node].square().mean().sqrt()
        if is_lossy or (affine and affine.source in in_float):
            in_float.add(node)
            after_float.add(node)
            grids[node] = own
        for layer in filter(None, (layer_of(module, x) for x in node.users if x not in nodes)):
            if layer.source is node and (
                terms := _evening(layer, spreads, grids[node], threshold(node))
            ):
                wanted[layer] = terms
    ends = in_float | {layer.source for layer in wanted}
    for route in [x for node in sorted(nodes) for x in routes_from(module, node, head)]:
        if _even_route(route, spreads, head, threshold(route.start)):
            ends.add(route.start)
    converted = reached(ends, lambda node: ports.upstream(node, head))
    mended = ports.inputs_among(converted)
    _even(wanted, spreads)
    for node in sorted(converted):
        if node.op != "placeholder":
            spread = spreads[node]
            spreads[ports.convert(node, _REASON)] = spread
    return mended


def _none(constant: Node) -> Tensor:
    return torch.zeros(shape_of(constant), dtype=torch.float64)


def _is_computed_on(node: Node, head: set[Node]) -> bool:
    return any(x not in head and x.op != "output" for x in readers(node))


def _evening(
    layer: WeightedLayer, spreads: Spreads, grids: Tensor, least: float
) -> tuple[Tensor, Tensor] | None:
    """A centre and a width for each column, if the layer then errs `least` times less."""
    spread = spreads[layer.source]
    centre, width = spread.by_column(layer.columns).centre_and_width()
    if layer.is_padded:
        centre, width = torch.zeros_like(centre), width + 2 * centre.abs()
    if not spread.span or not width.any():
        return None
    width = width.maximum((_LEAST_SHARE * layer.equal_shares(width)).clamp(max=spread.span))
    steps = Spread(grids, grids, grids, grids).by_column(layer.columns).high
    is_lossy = layer.loss(steps, width) >= least
    is_worth_it = is_lossy and not _coarsens_weights(layer, spread, centre, width)
    return (centre, width) if is_worth_it else None


def _coarsens_weights(layer: WeightedLayer, spread: Spread, centre: Tensor, width: Tensor) -> bool:
    """16 bits can mend an input, but nothing mends weights that a few wide columns dominate."""
    columns = spread.by_column(layer.columns)
    before = layer.weight_noise(columns.variance + columns.mean.square())
    after = layer.weight_noise(columns.variance + (columns.mean - centre).square(), width)
    bearable = _BEARABLE_NOISE * layer.noise(columns.variance.sqrt())
    return bool((after > bearable.maximum(4 * before)).double().mean() > 1 / 2)


def _even(wanted: dict[WeightedLayer, tuple[Tensor, Tensor]], spreads: Spreads) -> None:
    """Layers that read the same columns of a tensor share one conversion."""
    groups: dict[object, list[WeightedLayer]] = {}
    for layer in sorted(wanted, key=lambda layer: layer.node):
        groups.setdefault((layer.source, layer.columns, layer.is_padded), []).append(layer)
    for layers in groups.values():
        first = layers[0]
        centre = wanted[first][0]
        gain = (2 / torch.stack([wanted[layer][1] for layer in layers]).amin(0)).float().double()
        evened = _evened(first.module, first.source, first.node, centre, gain)
        for layer in layers:
            layer.read(evened, gain, centre)
            _take_over_terms(layer, spreads)


def _even_route(route: Route, spreads: Spreads, head: set[Node], least: float) -> bool:
    """The columns get the width of the features that they are joined to."""
    spread = spreads[route.start]
    centre, width = spread.by_column(route.columns).centre_and_width()
    if any(layer.is_padded for layer in route.layers):
        centre, width = torch.zeros_like(centre), width + 2 * centre.abs()
    room = torch.full((width.numel(),), spread.span, dtype=torch.float64)
    for layer, labels in route.layers.items():
        shares = _LEAST_SHARE * layer.equal_shares(looked_up(width, labels, 0))
        room.scatter_reduce_(0, labels[labels != FOREIGN], shares[labels != FOREIGN], "amin")
    if not spread.span or not width.any():
        return False
    width = width.maximum(room.view(route.columns))
    losses = (
        layer.loss(spread.span * (labels != FOREIGN), looked_up(width, labels, 0))
        for layer, labels in route.layers.items()
    )
    if max(losses) < least:
        return False
    target = max((spreads[x].span for x in route.others - head), default=0) or 2
    gain, first = (target / width).float().double(), min(route.labels)
    module = next(iter(route.layers)).module
    evened = _evened(module, route.start, first, centre, gain)
    spreads[evened] = spread.recoded(gain, -centre * gain)
    first.replace_input_with(route.start, evened)
    for node, labels in route.labels.items():
        terms = looked_up(gain, labels, 1), looked_up(-centre * gain, labels, 0)
        note_recoding(node, *terms)
        spreads.recode(node, *terms)
    for layer, labels in route.layers.items():
        layer.read(layer.source, looked_up(gain, labels, 1), looked_up(centre, labels, 0))
        _take_over_terms(layer, spreads)
    return True


def _evened(module: GraphModule, node: Node, reader: Node, centre: Tensor, gain: Tensor) -> Node:
    before, add = reader.prev, ScaleEdits(module, reader, node)
    evened = add.times(add.plus(node, -centre), gain)
    pin_between(before, reader, _REASON)
    note_recoding(evened, gain, -centre * gain)
    return evened


def _take_over_terms(layer: WeightedLayer, spreads: Spreads) -> None:
    """The offset may cancel only in a bias that is added separately."""
    while not layer.is_recurrent and len(layer.node.users) == 1:
        (user,) = layer.node.users
        affine = affine_of(layer.module, user)
        if not affine:
            return
        terms = [as_columns(x, layer.channels) for x in (affine.gain, affine.shift)]
        if terms[0] is None or terms[1] is None or not terms[0].all():
            return
        layer.give(terms[0], terms[1])
        spreads.replace(user, layer.node)
        user.replace_all_uses_with(layer.node)
        layer.module.graph.erase_node(user)
