"""Gives some operators of a quantized graph 16 bits, and rescales where precisions meet."""

from collections.abc import Mapping
from dataclasses import astuple, replace

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, Inserter
from armsdk.lower.quantize.tune.editing import set_constant
from armsdk.lower.quantize.tune.network import EXACT, Network, copy_of
from armsdk.lower.quantize.tune.plan import Grid, Plan, RoundedWeights
from armsdk.lower.quantize.tune.units import Names, Units


def widened(
    units: Units, plan: Plan, wide_grids: Mapping[str, Grid], wide: Names
) -> tuple[Network, Plan]:
    """`wide` names all units that have 16 bits afterwards. The weights stay those of `plan`."""
    network = units.network
    module = copy_of(network.module)
    twins: dict[str, Node] = {node.name: node for node in module.graph.nodes}
    gains = dict(plan.gains)
    converted: dict[tuple[Node, Grid], Node] = {}

    def grid_for(rounding: Node, unit: str) -> Grid:
        own = plan.grids[rounding.name]
        if unit in wide:
            return own if own.bits == 16 else wide_grids[rounding.name]
        return own

    def stored(rounding: Node) -> Grid:
        return grid_for(rounding, network.group_of[rounding].name)

    for rounding in network.group_of:
        for node in (twins[rounding.name], *twins[rounding.name].users):
            if node.target in (QUANTIZE, DEQUANTIZE):
                node.args = (node.args[0], *astuple(stored(rounding)))

    for operator, unit in units.of_operator.items():
        twin = twins[operator.name]
        for source in operator.all_input_nodes:
            read = network.rounding_of(source)
            if read and (grid := grid_for(read, unit)) != stored(read):
                if (read, grid) not in converted:
                    converted[read, grid] = _codes(twins[source.name], grid, twin)
                values = Inserter(twin, twin)(DEQUANTIZE, converted[read, grid], *astuple(grid))
                twin.replace_input_with(twins[source.name], values)
            elif unit in wide - units.given and _is_narrow_constant(source, network):
                shared = (grid_for(x, unit) for x in units.sharing_grid_with(source, operator))
                _widen_constant(module, twin, twins[source.name], next(shared, None))
        for rounding in (user for user in operator.users if user.target is QUANTIZE):
            if (grid := grid_for(rounding, unit)) != stored(rounding):
                reader = twins[rounding.name]
                codes = _codes(twin, grid, reader)
                reader.update_arg(0, Inserter(reader, twin)(DEQUANTIZE, codes, *astuple(grid)))
                gains |= {codes.name: gains[rounding.name]} if rounding.name in gains else {}

    mixed = Network(module)
    grids = {node.name: Grid.of(node) for node in mixed.group_of}
    rounded = {
        name: RoundedWeights.nearest(
            plan.rounded[name], plan.rounded[name].steps, grids[layer.source.name].scale
        )
        for name, layer in mixed.layers.items()
    }
    return mixed, replace(plan, grids=grids, gains=gains, rounded=rounded)


def _codes(values: Node, grid: Grid, before: Node) -> Node:
    return Inserter(before, before)(QUANTIZE, values, *astuple(grid))


def _is_narrow_constant(node: Node, network: Network) -> bool:
    is_constant = node.target is DEQUANTIZE and node not in network.varying
    return is_constant and Grid.of(node).dtype == torch.int8


def _widen_constant(module: GraphModule, reader: Node, constant: Node, grid: Grid | None) -> None:
    values = constant.meta[EXACT]
    if grid is None:
        peak = float(values.nan_to_num(0, 0, 0).abs().max()) if values.numel() else 0
        # The least scale would make the rescale of a constant of zeros overflow.
        grid = Grid.covering(0, peak or Grid.of(constant).scale * 2**15, 16)
    set_constant(module, reader, constant, grid)
