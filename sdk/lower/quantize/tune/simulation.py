"""Runs a network in float on many samples at once, with or without rounding."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any, Literal

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils import _pytree as pytree

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE
from armsdk.lower.graph.features import FEATURES, features
from armsdk.lower.graph.kinds import is_table, kind
from armsdk.lower.graph.origin import describe
from armsdk.lower.norm.operator import NORMALIZE, normalized
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.network import EXACT, ROUNDED, Network, TunedLayer, roundings_after
from armsdk.lower.quantize.tune.plan import Plan, RealWeights
from armsdk.support.host_memory import is_out_of_memory

Batch = tuple[Tensor, ...]  # For each input, the samples along a new first axis.
WhatIsRounded = Literal["nothing", "activations", "everything"]

_VALUES_IN_A_CHUNK = 1 << 24
# vmap has a rule for each of these. For others it would print a warning.
_BATCHED = operators.RESCALING | kinds.COPIES | {"avg_pool2d", "constant_pad_nd", "pad"}


class SimulationError(Exception):
    """An operator cannot be run on many samples at once, or on the values that rounding gives."""


class Simulation:
    """Subclasses watch or change what passes through `round` and `read`."""

    def __init__(self, network: Network, plan: Plan, rounding: WhatIsRounded) -> None:
        self.network = network
        self.plan = plan
        self.values: dict[Node, Any] = {}
        self._rounding = rounding
        self._last_reader = {x: node for node in network.calls for x in node.all_input_nodes}
        for target in network.targets:
            self._last_reader.pop(target, None)

    def __call__(self, batch: Batch) -> list[Tensor]:
        """The values of the network's targets."""
        parts = [self.run(chunk) for chunk in chunks(self.network, batch)]
        return [torch.cat(values) for values in zip(*parts, strict=True)]

    def run(self, batch: Batch) -> list[Tensor]:
        self.start(batch)
        for node in self.network.calls:
            self.step(node)
        return [self.values[target] for target in self.network.targets]

    def start(self, batch: Batch) -> None:
        self.values = dict(zip(self.network.inputs, batch, strict=True))

    def step(self, node: Node) -> None:
        """Compute one node, and forget what no later one reads."""
        if node.target is QUANTIZE:
            value = self.values[node.all_input_nodes[0]]
            self.values[node] = self.round(node, value) if node in self.network.sites else value
        elif node.target is DEQUANTIZE and self.network.rounding_of(node):
            self.values[node] = self.values[node.all_input_nodes[0]]
        elif node.users:
            try:
                self.values[node] = self._compute(node)
            except (IndexError, RuntimeError, TypeError) as error:
                if is_out_of_memory(error):
                    raise
                raise SimulationError(f"{describe(node)} cannot be simulated") from error
        for source in node.all_input_nodes:
            if self._last_reader.get(source) is node:
                self.values.pop(source, None)

    def round(self, site: Node, value: Tensor) -> Tensor:
        return value if self._rounding == "nothing" else self.plan.grids[site.name].round(value)

    def read(self, reader: Node, source: Node) -> Any:
        return self.values[source]

    def interpolates(self, node: Node) -> bool:
        """Whether the node is a 16-bit table."""
        if self._rounding == "nothing" or not is_table(node):
            return False
        around = [self.network.rounding_of(node.all_input_nodes[0]), *roundings_after(node)[:1]]
        return [x and self.plan.grids[x.name].bits for x in around] == [16, 16]

    def _compute(self, node: Node) -> Any:
        sources = [x for x in node.all_input_nodes if x in self.network.varying]
        operands = [self.read(node, source) for source in sources]
        if self.interpolates(node):
            grid = self.plan.grids[sources[0].all_input_nodes[0].name]
            limit = self.plan.grids[roundings_after(node)[0].name].high
            return interpolate(function_of(node), operands[0], grid.knot_distance, limit)
        field = EXACT if self._rounding == "nothing" else ROUNDED

        def call(*values: Any) -> Any:
            given = dict(zip(sources, values, strict=True))
            args, kwargs = map_arg(
                (node.args, node.kwargs), lambda x: given[x] if x in given else x.meta[field]
            )
            target: Any = node.target
            return _STAND_INS.get(target, target)(*args, **kwargs)

        if layer := self.network.layers.get(node.name):
            chosen = self.plan.rounded if self._rounding == "everything" else self.plan.floats
            return apply_layer(layer, chosen[node.name], operands[0])
        if kind(node) in kinds.TABLES | kinds.CLAMPS and len(node.all_input_nodes) == 1:
            return call(*operands)
        if kind(node) in _BATCHED and "_copy" not in str(_STAND_INS.get(node.target, node.target)):
            return torch.vmap(call)(*operands)
        count = len(pytree.tree_leaves(operands)[0])
        results = [call(*pytree.tree_map(itemgetter(i), operands)) for i in range(count)]
        return pytree.tree_map(lambda *values: torch.stack(values), *results)


def apply_layer(layer: TunedLayer, weights: RealWeights, source: Tensor) -> Tensor:
    target: Any = layer.node.target
    kwargs = {key: value for key, value in layer.node.kwargs.items() if key != "bias"}
    axis = layer.channel_axis
    flat = source.reshape(-1, *source.shape[axis:])
    if axis == -3:
        flat = flat.contiguous(memory_format=torch.channels_last)  # Several times faster.
    result: Tensor = target(flat, weights.weight, weights.bias, *layer.node.args[3:], **kwargs)
    return result.view(*source.shape[:axis], *result.shape[1:])


def function_of(node: Node) -> Callable[[Tensor], Tensor]:
    """An elementwise operator of one tensor."""
    target: Any = node.target
    return lambda x: target(x, *node.args[1:], **node.kwargs)


def interpolate(
    function: Callable[[Tensor], Tensor], x: Tensor, distance: Tensor | float, limit: float
) -> Tensor:
    """What a 16-bit table makes of a function."""
    position = x / distance
    below = position.floor()
    knots = (function(k * distance).nan_to_num().clamp(-limit, limit) for k in (below, below + 1))
    return torch.lerp(next(knots), next(knots), position - below)


def chunks(network: Network, batch: Batch) -> Iterator[Batch]:
    """Few enough samples at a time that all their tensors can be kept for a backward pass."""
    count = max(1, _VALUES_IN_A_CHUNK // max(1, sum(network.sizes)))
    return zip(*(values.split(count) for values in batch), strict=True)


# Our operators have no gradient, and a view would refuse the layout that a batch may have.
_STAND_INS: dict[Any, Callable[..., Tensor]] = {
    FEATURES: features,
    NORMALIZE: normalized,
    torch.ops.aten.slice_copy.Tensor: torch.ops.aten.slice.Tensor,
    torch.ops.aten.view.default: torch.reshape,
    torch.ops.aten.view_copy.default: torch.reshape,
    torch.ops.aten._unsafe_view.default: torch.reshape,
}
