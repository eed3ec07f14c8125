"""Gives a global average a scale of its own: it is much narrower than what it averages.

TOSA's pool keeps its input's scale. A depthwise convolution with equal weights need not, but
takes far more cycles for a large window. So a pool does the longer axis, and a convolution the
other, which also averages the pool's rounding away.
"""

import math

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE, Inserter
from armsdk.lower.graph.kinds import kind, named_arguments
from armsdk.lower.quantize.tune.editing import set_weights
from armsdk.lower.quantize.tune.network import EXACT, Network, copy_of, roundings_after
from armsdk.lower.quantize.tune.operators import shape_of
from armsdk.lower.quantize.tune.plan import LARGEST_WEIGHT_CODE, Grid, RoundedWeights
from armsdk.lower.rewrite.convolution import pair

aten = torch.ops.aten

_LONGEST_KERNEL = 64
_CYCLES_FOR_A_WEIGHT = 3  # Vela estimates two to three, with the work of a second operator.
# All pools together may add this share of a low estimate for the model.
_CYCLES_SHARE = 0.015
_PRODUCTS_IN_A_CYCLE, _VALUES_IN_A_CYCLE = 128, 8


def with_own_scales(network: Network) -> Network | None:
    """None if there is no such pool, or the model is too small to afford one."""
    budget, chosen = _CYCLES_SHARE * _rough_cycles(network), set()
    for node in reversed(network.calls):
        if _is_global_pool(node, network) and (cost := _added_cycles(node)) <= budget:
            budget -= cost
            chosen.add(node.name)
    if not chosen:
        return None
    module = copy_of(network.module)
    for node in [node for node in module.graph.nodes if node.name in chosen]:
        _replace(module, node)
    return Network(module)


def _replace(module: GraphModule, pool: Node) -> None:
    source = pool.all_input_nodes[0]
    batch, channels, height, width = shape_of(source)
    kernel = [height, width]
    if min(kernel) > 1:
        first, kernel = ([height, 1], [1, width]) if height >= width else ([1, width], [height, 1])
        call, grid = Inserter(pool, pool), source.args[1:]
        rows = call(aten.avg_pool2d.default, source, first, [1, 1])
        rows.meta = pool.meta | {"val": pool.meta["val"].new_empty(batch, channels, *kernel)}
        source = call(DEQUANTIZE, call(QUANTIZE, rows, *grid), *grid)
    pool.target, pool.kwargs = aten.conv2d.default, {}
    pool.args = (source, None, None, [1, 1], [0, 0], [1, 1], channels)
    weight = torch.full((channels, 1, *kernel), 1 / math.prod(kernel))
    steps = weight[:, :, :1, :1] / LARGEST_WEIGHT_CODE
    set_weights(module, pool, RoundedWeights(weight, torch.zeros(channels), steps))


def _is_global_pool(node: Node, network: Network) -> bool:
    if kind(node) != "avg_pool2d" or len(shape_of(node)) != 4 or not roundings_after(node):
        return False
    source, given = network.rounding_of(node.all_input_nodes[0]), named_arguments(node)
    kernel = pair(given["kernel_size"])
    return (
        source is not None
        and Grid.of(source).bits == 8
        and not (any(pair(given["padding"])) or given["divisor_override"])
        and kernel == shape_of(source)[2:]
        and 1 < max(kernel) <= _LONGEST_KERNEL
    )


def _added_cycles(pool: Node) -> int:
    _, channels, *kernel = shape_of(pool.all_input_nodes[0])
    return _CYCLES_FOR_A_WEIGHT * channels * min(size for size in kernel if size > 1)


def _rough_cycles(network: Network) -> float:
    products = sum(
        math.prod(shape_of(layer.node)) * int(layer.weight.meta[EXACT][0].numel())
        for layer in network.layers.values()
    )
    return products / _PRODUCTS_IN_A_CYCLE + sum(network.sizes) / _VALUES_IN_A_CYCLE
