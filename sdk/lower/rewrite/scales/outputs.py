"""Outputs with a large offset, or with columns or parts of very different scale.

The NPU stops before the step that would put them on one wide grid, and the CPU takes that step in
float. If it is the last layer, that layer gives centred and evened columns, which the CPU restores.
"""

import math

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph.editing import results_of, set_results
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.affine import affine_of
from armsdk.lower.rewrite.scales.building import ScaleEdits, note_recoding
from armsdk.lower.rewrite.scales.joins import Joins
from armsdk.lower.rewrite.scales.layers import WeightedLayer, layer_of
from armsdk.lower.rewrite.scales.moves import (
    is_float32,
    is_join,
    moved,
    operands,
    reached,
    readers,
    shape_of,
)
from armsdk.lower.rewrite.scales.pieces import Origins
from armsdk.lower.rewrite.scales.pools import is_pool, pooled_labels
from armsdk.lower.rewrite.scales.ports import Ports, pin_between
from armsdk.lower.rewrite.scales.spreads import DEVIATIONS, UNEVEN, Spreads, doubt, is_lossy
from armsdk.reference.baseline import Baseline

aten = torch.ops.aten

_JOINS = "It joins parts of an output that have different scales."
_RESTORES = "It restores an output that has a large offset, or columns of different scales."
_LARGEST_INITIAL_BIAS = 2.0


def candidates(ports: Ports, head: set[Node]) -> set[Node]:
    """What must be measured. A node that has other readers may yet lose them."""
    module = ports.module

    def sources(node: Node) -> list[Node]:
        passes = ports.is_plain(node) or is_pool(node) or _bounds(node)
        return operands(node) if node not in head and passes else []

    found = reached(ports.exits(head), sources) - head
    terms = [node for node in found if affine_of(module, node)]
    clamped = {x for node in found if _bounds(node) for x in operands(node)}
    return reached(terms, sources) | clamped | {node for node in found if layer_of(module, node)}


def mend_outputs(ports: Ports, spreads: Spreads) -> list[int]:
    """Gives the positions of the outputs that the CPU now converts."""
    _join_apart(ports, spreads)
    module, head = ports.module, ports.head()
    tail = ports.tail(head, lambda node: _is_idle_clamp(node, spreads))
    joins = Joins(module, spreads)
    reasons = {node: _JOINS for node in tail if is_join(node) and joins.is_uneven(node)}
    layers = _last_layers(ports, head, tail)
    finest = {layer.node: _judged_widths(layer, spreads) for layer in layers}

    def loses_bits(node: Node, widths: Tensor) -> bool:
        # In an untrained layer of one weight for each channel, some are near zero by chance.
        layer = layer_of(module, node)
        by_chance = layer and layer.fan_in == 1 and _is_untrained(layer, spreads)
        return is_lossy(spreads[node].span / (UNEVEN if by_chance else 1), widths)

    evened = [x for x in layers if loses_bits(x.node, finest[x.node])]

    def finest_of(node: Node) -> Tensor:
        """For each element, the narrowest grid that the NPU can give it on."""
        if node not in finest:
            if node not in tail:
                finest[node] = torch.tensor(spreads.least_span(node), dtype=torch.float64)
            elif affine := affine_of(module, node):
                finest[node] = finest_of(affine.source) * affine.gain.abs()
            elif _bounds(node):
                finest[node] = finest_of(operands(node)[0])
            else:
                finest[node] = moved(module, node, finest_of, fill=0)
        return finest[node].expand(shape_of(node))

    def terms_before(node: Node) -> list[Node]:
        return [x for x in operands(node) if x in tail and affine_of(module, x)]

    terms = [node for node in sorted(tail) if affine_of(module, node)]
    lossy = [node for node in terms if loses_bits(node, finest_of(node))]
    reasons |= dict.fromkeys(reached(lossy, terms_before), _RESTORES)
    starts = [*reasons, *(layers[layer][0] for layer in evened)]
    converted = reached(starts, lambda node: [x for x in readers(node) if x in tail])
    mended = [index for index, node in enumerate(ports.outputs) if node in converted]
    for layer in evened:
        _even(layer, *layers[layer], spreads)
    for node in sorted(converted & tail):
        ports.convert(node, reasons.get(node, _JOINS if is_join(node) else _RESTORES))
    return mended


def _last_layers(
    ports: Ports, head: set[Node], tail: set[Node]
) -> dict[WeightedLayer, tuple[Node, Tensor]]:
    """Each with its last node on the NPU, which may be a pool, and the channels of that."""
    found = {}
    sources = {x for node in tail for x in operands(node)}.union(ports.exits(head))
    for last in (node for node in sorted(sources - tail) if ports.only_leaves(node, tail)):
        node = operands(last)[0] if is_pool(last) else last
        layer = layer_of(ports.module, node)
        if layer and not layer.is_recurrent and (node is last or len(node.users) == 1):
            channels = torch.arange(layer.channels[0]).view(layer.channels)
            if (labels := channels if node is last else pooled_labels(last, channels)) is not None:
                found[layer] = last, labels
    return found


def _bounds(node: Node) -> tuple[float, float] | None:
    """Of a ReLU, or of a clamp to numbers."""
    if not is_any(node, (aten.relu, aten.hardtanh, aten.clamp.default)) or not is_float32(node):
        return None
    _, low, high = (*named_arguments(node).values(), 0, None)[:3]
    return -math.inf if low is None else low, math.inf if high is None else high


def _is_idle_clamp(node: Node, spreads: Spreads) -> bool:
    """One that no calibration sample reaches, as one that only guards a regressor's range."""
    if not (bounds := _bounds(node)) or float_reason(node):
        return False
    spread = spreads[operands(node)[0]]
    return bool(bounds[0] < spread.low.min() and spread.high.max() < bounds[1])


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


def _judged_widths(layer: WeightedLayer, spreads: Spreads) -> Tensor:
    """Of its columns, without what few samples or an untrained network would explain."""
    spread = spreads[layer.node]
    _, width = spread.by_column(layer.channels).centre_and_width()
    is_live = width > 0
    if _is_untrained(layer, spreads):
        arrays = {
            name: getattr(spread, name).numpy() for name in ("mean", "variance", "low", "high")
        }
        floor = Baseline(count=spreads.count, is_trial=True, **arrays).floor
        width = width.clamp(min=2 * DEVIATIONS * floor**0.5)
    return (width * doubt(spreads.count)).clamp(max=spread.span).where(is_live, 0)


def _is_untrained(layer: WeightedLayer, spreads: Spreads) -> bool:
    """As far as can be told: it runs on noise, and no large offset is written into its bias."""
    is_written = layer.largest_bias > max(_LARGEST_INITIAL_BIAS, spreads[layer.node].span / 4)
    return not is_written and spreads.on_noise


def _even(layer: WeightedLayer, last: Node, channels: Tensor, spreads: Spreads) -> None:
    centre, width = spreads[layer.node].by_column(layer.channels).centre_and_width()
    unit = (width.where(width > 0, width.max()) / 2).float().double()
    layer.give(1 / unit, -centre / unit)
    unit, centre = unit.flatten()[channels], centre.flatten()[channels]
    users, following = list(last.users), last.next
    add = ScaleEdits(layer.module, following, last)
    restored = add.plus(add.times(last, unit), centre)
    pin_between(last, following, _RESTORES)
    for user in users:
        user.replace_input_with(last, restored)
    if last is not layer.node:
        note_recoding(last, 1 / unit, -centre / unit)
