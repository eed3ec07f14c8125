"""Outputs with a large offset, or with columns or parts of very different scale.

The NPU stops before the step that would put them on one wide grid, and the CPU takes that step in
float. If it is the last layer, that layer gives centred and evened columns, which the CPU restores.
"""

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph.editing import results_of, set_results
from armsdk.lower.rewrite.scales.affine import affine_of
from armsdk.lower.rewrite.scales.building import Builder
from armsdk.lower.rewrite.scales.joins import Joins
from armsdk.lower.rewrite.scales.layers import Layer, layer_of
from armsdk.lower.rewrite.scales.moves import is_join, moved, operands, reached, readers, shape_of
from armsdk.lower.rewrite.scales.pieces import Origins
from armsdk.lower.rewrite.scales.ports import Ports, pin_between
from armsdk.lower.rewrite.scales.spreads import DEVIATIONS, UNEVEN, Spreads, doubt
from armsdk.reference.baseline import Baseline

_JOINS = "It joins parts of an output that have different scales."
_RESTORES = "It restores an output that has a large offset, or columns of different scales."
_FEW = 1 / 8  # A smaller share of narrow columns is taken for channels that are nearly dead.
_LARGEST_INITIAL_BIAS = 2.0


def candidates(ports: Ports, head: set[Node]) -> set[Node]:
    """What must be measured. A node that has other readers may yet lose them."""
    module = ports.module

    def sources(node: Node) -> list[Node]:
        return operands(node) if node not in head and ports.is_plain(node) else []

    found = reached(ports.outputs, sources) - head
    terms = [node for node in found if affine_of(module, node)]
    return reached(terms, sources) | {node for node in found if layer_of(module, node)}


def mend_outputs(ports: Ports, spreads: Spreads) -> list[int]:
    """Gives the positions of the outputs that the CPU now converts."""
    _join_apart(ports, spreads)
    module, tail = ports.module, ports.tail(ports.head())
    joins = Joins(module, spreads)
    reasons = {node: _JOINS for node in tail if is_join(node) and joins.is_uneven(node)}
    layers = _last_layers(ports, tail)
    finest = {layer.node: _judged_widths(layer, spreads) for layer in layers}

    def is_lossy(node: Node, widths: Tensor) -> bool:
        # In an untrained layer of one weight for each channel, some are near zero by chance.
        layer = layer_of(module, node)
        by_chance = layer and layer.fan_in == 1 and _is_untrained(layer, spreads)
        return _is_lossy(spreads[node].span / (UNEVEN if by_chance else 1), widths)

    evened = [x for x in layers if is_lossy(x.node, finest[x.node])]

    def finest_of(node: Node) -> Tensor:
        """For each element, the narrowest grid that the NPU can give it on."""
        if node not in finest:
            if node not in tail:
                finest[node] = torch.tensor(spreads.least_span(node), dtype=torch.float64)
            elif affine := affine_of(module, node):
                finest[node] = finest_of(affine.source) * affine.gain.abs()
            else:
                finest[node] = moved(module, node, finest_of, fill=0)
        return finest[node].expand(shape_of(node))

    def terms_before(node: Node) -> list[Node]:
        return [x for x in operands(node) if x in tail and affine_of(module, x)]

    terms = [node for node in sorted(tail) if affine_of(module, node)]
    lossy = [node for node in terms if is_lossy(node, finest_of(node))]
    reasons |= dict.fromkeys(reached(lossy, terms_before), _RESTORES)
    starts = [*reasons, *(layer.node for layer in evened)]
    converted = reached(starts, lambda node: [x for x in readers(node) if x in tail])
    mended = [index for index, node in enumerate(ports.outputs) if node in converted]
    for layer in evened:
        _even(layer, spreads)
    for node in sorted(converted & tail):
        ports.convert(node, reasons.get(node, _JOINS if is_join(node) else _RESTORES))
    return mended


def _last_layers(ports: Ports, tail: set[Node]) -> list[Layer]:
    sources = {x for node in tail for x in operands(node)}.union(ports.outputs)
    nodes = [node for node in sorted(sources - tail) if ports.only_leaves(node, tail)]
    layers = filter(None, (layer_of(ports.module, node) for node in nodes))
    return [layer for layer in layers if not layer.is_recurrent]


def _join_apart(ports: Ports, spreads: Spreads) -> None:
    """Give an output with uneven parts one concatenation, which nothing else in the model reads."""
    module, head = ports.module, ports.head()
    for index, node in enumerate(ports.outputs):
        joins = Joins(module, spreads)
        if node in head or node not in joins.joined or not joins.is_uneven(node):
            continue
        if result := Origins(module, node, joins.joined).rebuilt():
            results = results_of(module.graph)
            results[index] = result
            set_results(module.graph, results)
            module.graph.eliminate_dead_code()


def _judged_widths(layer: Layer, spreads: Spreads) -> Tensor:
    """Of its columns, without what few samples or an untrained network would explain."""
    spread = spreads[layer.node]
    _, width = spread.by_column(layer.channels).centre_and_width()
    is_live = width > 0
    if _is_untrained(layer, spreads):
        arrays = {
            name: getattr(spread, name).numpy() for name in ("mean", "variance", "low", "high")
        }
        floor = Baseline(count=spreads.count, on_noise=True, **arrays).floor
        width = width.clamp(min=2 * DEVIATIONS * floor**0.5)
    return (width * doubt(spreads.count)).clamp(max=spread.span).where(is_live, 0)


def _is_untrained(layer: Layer, spreads: Spreads) -> bool:
    """As far as can be told: it runs on noise, and no large offset is written into its bias."""
    is_written = layer.largest_bias > max(_LARGEST_INITIAL_BIAS, spreads[layer.node].span / 4)
    return not is_written and spreads.on_noise


def _is_lossy(span: float, widths: Tensor) -> bool:
    """Whether half of the elements lose three bits on a grid of `span`, or some lose four."""
    losses = span / widths[widths > 0]
    most, some = ((losses >= UNEVEN * factor).double().mean() for factor in (1, 2))
    return bool(most >= 1 / 2 or some >= _FEW)


def _even(layer: Layer, spreads: Spreads) -> None:
    node, following = layer.node, layer.node.next
    centre, width = spreads[node].by_column(layer.channels).centre_and_width()
    unit = (width.where(width > 0, width.max()) / 2).float().double()
    users = list(node.users)
    add = Builder(layer.module, following, node)
    restored = add.plus(add.times(node, unit), centre)
    pin_between(node, following, _RESTORES)
    for user in users:
        user.replace_input_with(node, restored)
    layer.give(1 / unit, -centre / unit)
