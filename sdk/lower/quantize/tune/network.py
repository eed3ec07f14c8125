"""A quantized graph as tuning sees it: layers, and groups of tensors that share a grid."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from networkx.utils import UnionFind
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.utils import _pytree as pytree

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import (
    DEQUANTIZE,
    DEQUANTIZE_CHANNELS,
    QUANTIZE,
    constant_value,
    results_of,
)
from armsdk.lower.graph.kinds import kind, named_arguments
from armsdk.lower.graph.listing import Listing, Ref
from armsdk.lower.graph.varying import varying_nodes
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.operators import writer_of
from armsdk.lower.quantize.tune.plan import Grid, Plan, RealWeights, RoundedWeights

# Fields of a constant's meta: its value in the float graph, and in the quantized one.
EXACT, ROUNDED = "armsdk_exact", "armsdk_rounded"


@dataclass(frozen=True)
class TunedLayer:
    node: Node
    source: Node  # The quantize node of its input.
    is_shared: bool  # Other layers have the same weights, which the firmware should hold once.

    @property
    def weight(self) -> Node:
        return self.node.all_input_nodes[1]

    @property
    def bias(self) -> Node | None:
        bias: Node | None = named_arguments(self.node)["bias"]
        return bias

    @property
    def is_transposed(self) -> bool:
        return "transpose" in kind(self.node)

    @property
    def channel_axis(self) -> int:
        """Of its input and its result, counted from the end."""
        return 1 - int(self.weight.meta[EXACT].dim())

    def per_output(self, values: Tensor) -> Tensor:
        """One value for each output channel, shaped to broadcast against the weight."""
        return values.view(-1, *[1] * (-self.channel_axis - self.is_transposed))


@dataclass(frozen=True)
class Group:
    """Quantize nodes that must have one grid."""

    members: tuple[Node, ...]
    sites: tuple[Node, ...]  # Those at which something is rounded. The others copy codes.
    is_fixed: bool  # A constant has the grid too, or it stands for integers.

    @property
    def name(self) -> str:
        return self.members[0].name


class Network:
    """Reads a module whose constants are labelled. The module must not change afterwards."""

    def __init__(self, module: GraphModule) -> None:
        self.module = module
        self.inputs = list(module.graph.find_nodes(op="placeholder"))
        self.varying = varying_nodes(module)
        self.calls = [n for n in module.graph.nodes if n in self.varying and n.op != "placeholder"]
        self.layers = {layer.node.name: layer for layer in self._find_layers()}
        self.groups = self._find_groups()
        self.group_of = {node: group for group in self.groups for node in group.members}
        self.sites = {site for group in self.groups for site in group.sites}

    @cached_property
    def sizes(self) -> list[int]:
        """How many values are rounded at each site."""
        return [math.prod(operators.shape_of(site)) for site in self.sites]

    @cached_property
    def targets(self) -> list[Node]:
        """The float tensors by which accuracy is judged: outputs, their parts, or their sources."""
        return list(dict.fromkeys(t for x in results_of(self.module.graph) for t in self.parts(x)))

    def parts(self, result: Node) -> Iterator[Node]:
        if result not in self.varying:
            return
        if result.target is DEQUANTIZE or (_is_float(result) and kind(result) not in kinds.COPIES):
            yield result
        else:
            for source in result.all_input_nodes:
                yield from self.parts(source)

    def untuned_plan(self) -> Plan:
        exact, rounded = {}, {}
        for name, layer in self.layers.items():
            scales: Any = constant_value(self.module, layer.weight.all_input_nodes[1])
            steps = layer.per_output(scales.float())
            biases = layer.bias.meta if layer.bias else {}
            zeros = torch.zeros(len(steps))
            exact[name] = RealWeights(layer.weight.meta[EXACT], biases.get(EXACT, zeros))
            weight = layer.weight.meta[ROUNDED]
            rounded[name] = RoundedWeights(weight, biases.get(ROUNDED, zeros), steps)
        grids = {node.name: Grid.of(node) for node in self.group_of}
        return Plan(grids, exact, exact, {}, rounded)

    def _find_layers(self) -> Iterator[TunedLayer]:
        nodes = [node for node in self.calls if self._is_layer(node)]
        sums = [fingerprint(node.all_input_nodes[1].meta[EXACT]) for node in nodes]
        counts = Counter(sums)
        for node, own in zip(nodes, sums, strict=True):
            source = node.all_input_nodes[0].all_input_nodes[0]
            yield TunedLayer(node, source, counts[own] > 1)

    def _is_layer(self, node: Node) -> bool:
        if kind(node) not in kinds.LAYERS or len(node.all_input_nodes) < 2:
            return False
        source, *terms = node.all_input_nodes
        is_transposed = "transpose" in kind(node)
        return (
            self.rounding_of(source) is not None
            and all(x.target is DEQUANTIZE_CHANNELS and x not in self.varying for x in terms)
            and terms[0].args[3:4] == (int(is_transposed),)
            and not (is_transposed and named_arguments(node)["groups"] > 1)
        )

    def rounding_of(self, node: Node) -> Node | None:
        """The quantize node behind an operand."""
        is_rounded = node.target is DEQUANTIZE and node in self.varying
        return node.all_input_nodes[0] if is_rounded and _reads_codes(node) else None

    def _find_groups(self) -> list[Group]:
        roundings = [node for node in self.calls if node.target is QUANTIZE]
        joined, fixed = UnionFind(roundings), set()

        def join_equal(nodes: list[Node]) -> None:
            first_with: dict[Grid, Node] = {}
            for node in nodes:
                joined.union(first_with.setdefault(Grid.of(node), node), node)

        for node in (*self.inputs, *self.calls):
            read = list(filter(None, map(self.rounding_of, node.all_input_nodes)))
            written = roundings_after(node)
            constants = [x for x in node.all_input_nodes if x not in self.varying]
            if node.target is DEQUANTIZE and _reads_codes(node):
                join_equal([node.all_input_nodes[0], *written])
            elif kind(node) in operators.RESCALING:
                join_equal(written)
                if kind(node) in kinds.LAYERS and node.name not in self.layers:
                    fixed.update(read)  # Its bias depends on the scale.
            elif written or kind(node) not in kinds.JOINS:  # Else the CPU joins floats.
                join_equal(read + written)
                grids = [Grid.of(x) for x in constants if x.target is DEQUANTIZE]
                fixed.update(x for x in read + written if Grid.of(x) in grids)
            if node.all_input_nodes and not any(map(_is_float, node.all_input_nodes)):
                fixed.update(written if node.target is not DEQUANTIZE else ())
        # State that is read and written on one grid needs no conversion in between.
        results = filter(None, map(self.rounding_of, results_of(self.module.graph)))
        for result in results:
            for port in (x for node in self.inputs for x in roundings_after(node)):
                join_equal([port, result])

        twins: dict[int, list[TunedLayer]] = defaultdict(list)
        for layer in (layer for layer in self.layers.values() if layer.is_shared):
            twins[fingerprint(layer.weight.meta[EXACT])].append(layer)
        for layers in twins.values():  # On equal grids their scales, too, are stored once.
            join_equal([layer.source for layer in layers])
            join_equal([x for layer in layers for x in roundings_after(layer.node)])

        groups = []
        for members in sorted(map(sorted, joined.to_sets())):
            sites = tuple(node for node in members if not self._copies_codes(node, members))
            is_fixed = any(x in fixed or not _is_plain(x) for x in members)
            groups.append(Group(tuple(members), sites, is_fixed))
        return groups

    def _copies_codes(self, rounding: Node, members: list[Node]) -> bool:
        writer = rounding.all_input_nodes[0]
        if kind(writer) == "getitem" and not self.rounding_of(writer.all_input_nodes[0]):
            writer = writer.all_input_nodes[0]
        is_copy = kind(writer) in kinds.COPIES or pads_with_zeros(writer)
        return is_copy and all(self.rounding_of(x) in members for x in writer.all_input_nodes)


def labelled_copy(quantized: GraphModule, unrounded: Listing) -> GraphModule:
    """A copy in which each constant operand knows its value before and after rounding."""
    module = copy_of(quantized)
    varying = varying_nodes(module)
    twins = {call.name: call for call in unrounded.calls}
    values = dict(unrounded.constants)

    def exact(name: str) -> Any:
        if name not in values:
            values[name] = twins[name].evaluate(exact)
        return values[name]

    for node in module.graph.nodes:
        if node.op == "output":
            ours, theirs = node.args[0], unrounded.results
        elif node.op == "call_function" and node.name in twins:
            ours, theirs = (
                (node.args, node.kwargs),
                (twins[node.name].args, twins[node.name].kwargs),
            )
        else:
            continue
        operands = (x for x in pytree.tree_leaves(ours) if isinstance(x, Node))
        references = (x for x in pytree.tree_leaves(theirs) if isinstance(x, Ref))
        for operand, reference in zip(operands, references, strict=True):
            if operand not in varying:
                operand.meta |= {
                    EXACT: exact(reference.name),
                    ROUNDED: constant_value(module, operand),
                }
    return module


def copy_of(module: GraphModule) -> GraphModule:
    """It shares the tensors, so those are replaced and never written to."""
    return _LazyGraphModule(module, copy.deepcopy(module.graph))


def roundings_after(node: Node) -> list[Node]:
    """The quantize nodes that read a node, or the items of its tuple."""
    items = [user for user in node.users if kind(user) == "getitem"]
    return [user for x in (node, *items) for user in x.users if user.target is QUANTIZE]


def readers_of(rounding: Node) -> list[Node]:
    return [reader for codes in rounding.users for reader in codes.users]


def pads_with_zeros(node: Node) -> bool:
    return kind(node) in ("pad", "constant_pad_nd") and not named_arguments(node)["value"]


def _reads_codes(dequantize: Node) -> bool:
    return dequantize.all_input_nodes[0].target is QUANTIZE


def _is_plain(rounding: Node) -> bool:
    is_dequantized = all(user.target is DEQUANTIZE for user in rounding.users)
    return is_dequantized and Grid.of(rounding).dtype in (torch.int8, torch.int16)


def _is_float(node: Node) -> bool:
    values = pytree.tree_leaves(writer_of(node).meta.get("val"))
    is_real = any(
        isinstance(x, Tensor) and (x.is_floating_point() or x.is_complex()) for x in values
    )
    return is_real or node.target in (DEQUANTIZE, DEQUANTIZE_CHANNELS)


def fingerprint(weight: Tensor) -> int:
    return hash((weight.shape, weight.numpy(force=True).tobytes()))
