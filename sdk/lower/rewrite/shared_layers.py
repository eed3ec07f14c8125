"""Cuts a layer that methods run on different numbers of rows into narrow ones.

Vela orders a layer's weights by the depth of its blocks, which is less for more rows. A layer that
is no deeper than either block is encoded alike in both, so that its weights are stored once.
"""

from collections import defaultdict
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule, Node

from armsdk.lower.graph.editing import add_weight, calls, replacing

aten = torch.ops.aten

_BLOCK_ELEMENTS = 512  # Half of what an Ethos-U85-256 sums at once at 16 bits.
_LEAST_DEPTH = 32
_LEAST_WEIGHTS = 1 << 12  # A second copy of fewer costs less than the commands for its pieces.


def cut_shared_layers(module: GraphModule) -> None:
    twins: dict[Any, list[Node]] = defaultdict(list)
    for node in calls(module, aten.linear.default):
        terms = node.all_input_nodes[1:]
        if terms and all(term.op == "get_attr" for term in terms):
            twins[tuple(term.target for term in terms)].append(node)
    for names, layers in twins.items():
        values = [attrgetter(name)(module) for name in names]
        rows = {layer.meta["val"].shape[:-1].numel() for layer in layers}
        depth = max(_LEAST_DEPTH, _BLOCK_ELEMENTS >> (max(rows) - 1).bit_length())
        if len(rows) == 1 or len(values[0]) <= depth or values[0].numel() < _LEAST_WEIGHTS:
            continue
        pieces = [[add_weight(module, layers[0], x) for x in v.split(depth)] for v in values]
        for layer in layers:
            with replacing(module, layer) as add:
                source = layer.args[0]
                parts = [add(aten.linear.default, source, *x) for x in zip(*pieces, strict=True)]
                add(aten.cat.default, parts, -1)
    module.graph.eliminate_dead_code()
    module.recompile()
