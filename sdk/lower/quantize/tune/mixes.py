"""Orders a model's modules by what 16 bits buy for their cost, and simulates each mix."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph.editing import DEQUANTIZE, QUANTIZE
from armsdk.lower.graph.module_precision import named_precision
from armsdk.lower.graph.origin import module_path
from armsdk.lower.graph.pins import is_pinned_to_16_bits
from armsdk.lower.quantize.tune import operators
from armsdk.lower.quantize.tune.network import EXACT, Network
from armsdk.lower.quantize.tune.operators import kind, shape_of, writer_of
from armsdk.lower.quantize.tune.plan import Grid, Plan
from armsdk.lower.quantize.tune.ranges import Ranges
from armsdk.lower.quantize.tune.sensitivity import gradients, watched
from armsdk.lower.quantize.tune.simulation import Rounding, Simulation, chunks
from armsdk.lower.quantize.tune.tuner import Findings
from armsdk.lower.quantize.tune.weights import fit_weights
from armsdk.spec.options import LowerOptions

Modules = frozenset[str]
Edge = tuple[Node, Node]  # A reader, and the quantize node of what it reads.

# Rough costs of 16 bits, in passes over one value. Only the order of the mixes rests on them.
_PRODUCT, _DEPTHWISE_PRODUCT, _NORM, _ON_THE_CPU = 1 / 64, 1 / 8, 8, 16


@dataclass(frozen=True)
class _Crossing:
    """A tensor on its way to one reader. It has 16 bits only if all its modules do."""

    writers: Modules
    reader: Modules
    noise: float  # At the outputs, with 8 bits.
    size: int

    def rescaled(self, wide: Modules) -> int:
        is_between = self.writers and self.reader
        return self.size if is_between and (self.writers <= wide) != (self.reader <= wide) else 0


class Mixes:
    """`widening` holds ever larger sets of 16-bit modules. The user's own choices stand in all."""

    @torch.no_grad()
    def __init__(self, findings: Findings, options: LowerOptions, u55: bool) -> None:
        self._network, self._judge = findings.stage.network, findings.judge
        network, plan, samples = self._network, findings.stage.plan, findings.samples
        ranges = Ranges(network, plan, samples.fitted)
        self._narrow, wide = ranges.grids(bits=8), ranges.grids(bits=16)
        # Weights that were fitted to noisy inputs would hide what 16 bits can do.
        self._plan = fit_weights(network, replace(plan, grids=wide), samples)

        calls = [node for node in network.calls if node.target not in (QUANTIZE, DEQUANTIZE)]
        calls = list(filter(_modules, calls))
        named = {module_path(node): named_precision(node, options) for node in calls}
        self.free = frozenset(name for name, precision in named.items() if not precision)
        self._given = frozenset(name for name, precision in named.items() if precision == "a16w8")
        self._costs: dict[str, float] = defaultdict(float)
        for node in calls:
            self._costs[module_path(node)] += _cost(node, network, u55)
        noises = _noises(network, replace(plan, grids=self._narrow), findings, ranges.powers)
        crossings = [
            _Crossing(_writers(x, network), _modules(reader), noise, math.prod(shape_of(x)))
            for (reader, x), noise in noises.items()
        ]
        self.widening = [wide - self._given for wide in self._widen(crossings)] + [self.free]
        self._known: dict[Modules, float] = {}

    @torch.no_grad()
    def sqnr_db(self, modules: Modules) -> float:
        """Of the worst output, on the held-out samples."""
        if modules not in self._known:
            wide = modules | self._given
            narrow = {
                node.name: self._narrow[node.name]
                for node in self._network.group_of
                if not _writers(node, self._network) <= wide
            }
            plan = replace(self._plan, grids=self._plan.grids | narrow)
            mixed = partial(_Mixed, narrow=self._narrow, wide=wide)
            self._known[modules] = self._judge(self._network, plan, simulation=mixed).worst
        return self._known[modules]

    def share(self, modules: Modules) -> float:
        """Roughly how much of the cost of 16 bits throughout they have."""
        return sum(map(self._costs.__getitem__, sorted(modules))) / (sum(self._costs.values()) or 1)

    def _widen(self, crossings: list[_Crossing]) -> Iterator[Modules]:
        """Always take the modules that remove the most noise for their cost."""
        wide = self._given
        touching: dict[str, list[_Crossing]] = defaultdict(list)
        for crossing in crossings:
            for name in crossing.writers | crossing.reader:
                touching[name].append(crossing)

        def worth(more: Modules) -> float:
            after = wide | more
            changed = dict.fromkeys(x for name in sorted(more) for x in touching[name])
            gain = sum(x.noise for x in changed if x.writers | x.reader <= after)
            cost = sum(self._costs[name] for name in sorted(more))
            cost += sum(x.rescaled(after) - x.rescaled(wide) for x in changed)
            return gain / max(cost, 1)

        while True:
            lacking = dict.fromkeys((x.writers | x.reader) - wide for x in crossings)
            choices = [more for more in lacking if more and more <= self.free]
            if not choices:
                return
            wide |= max(choices, key=worth)
            yield wide


class _Mixed(Simulation):
    """An 8-bit operator rounds whatever it reads to 8 bits."""

    def __init__(
        self,
        network: Network,
        plan: Plan,
        rounding: Rounding,
        narrow: Mapping[str, Grid],
        wide: Modules,
    ) -> None:
        super().__init__(network, plan, rounding)
        self._narrow, self._wide = narrow, wide

    def read(self, reader: Node, source: Node) -> Any:
        rounding = self.network.rounding_of(source)
        if not rounding or self.plan.grids[rounding.name].bits == 8 or _only_copies(reader):
            return self.values[source]
        is_wide = _modules(reader) <= self._wide
        return (
            self.values[source]
            if is_wide
            else self._narrow[rounding.name].round(self.values[source])
        )


class _Reads(Simulation):
    """Keeps what each operator reads."""

    def __init__(self, network: Network, plan: Plan) -> None:
        super().__init__(network, plan, "nothing")
        self.seen: dict[Edge, Tensor] = {}

    def read(self, reader: Node, source: Node) -> Any:
        rounding = self.network.rounding_of(source)
        if not rounding or _only_copies(reader):
            return self.values[source]
        return self.seen.setdefault((reader, rounding), watched(self.values[source]))


def _noises(
    network: Network, plan: Plan, findings: Findings, powers: list[float]
) -> dict[Edge, float]:
    noises: dict[Edge, float] = defaultdict(float)
    random, output = torch.Generator().manual_seed(0), network.module.graph.output_node()
    for chunk in chunks(network, findings.samples.fitted):
        reads = _Reads(network, plan)
        with torch.enable_grad():
            reads.run(chunk)
            targets = [reads.read(output, target) for target in network.targets]
            found = gradients(targets, powers, list(reads.seen.values()), random)
        for (edge, value), gradient in zip(reads.seen.items(), found, strict=True):
            effect = (plan.grids[edge[1].name].round(value) - value) * gradient
            noises[edge] += float(effect.reshape(len(effect), -1).nansum(1).square().sum())
    return dict(noises)


def _only_copies(node: Node) -> bool:
    return kind(node) in operators.COPIES


def _modules(node: Node) -> Modules:
    """None for a port, or an operator that has 16 bits in any mix."""
    has_choice = node.op == "call_function" and not is_pinned_to_16_bits(node)
    return frozenset({module_path(node)} if has_choice else ())


def _writers(rounding: Node, network: Network) -> Modules:
    """The modules of the operator that computes a tensor, and of those that pass it on."""
    found: set[str] = set()
    waiting, seen = [writer_of(rounding)], set()
    while waiting:
        node = waiting.pop()
        if node in seen or node not in network.varying:
            continue
        seen.add(node)
        found |= _modules(node)
        sources = node.all_input_nodes
        is_fused = kind(node) in operators.CLAMPS and not network.rounding_of(sources[0])
        waiting += map(writer_of, sources if _only_copies(node) or is_fused else ())
    return frozenset(found)


def _cost(node: Node, network: Network, u55: bool) -> float:
    if _only_copies(node) or not isinstance(node.meta.get("val"), Tensor):
        return 0
    size = math.prod(shape_of(node))
    if layer := network.layers.get(node.name):
        shape = layer.weight.meta[EXACT].shape
        return size * (
            1 + math.prod(shape[1:]) * (_PRODUCT if shape[1] > 1 else _DEPTHWISE_PRODUCT)
        )
    if kind(node) in operators.PRODUCTS:  # Ethos-U55 has none of 16 bits.
        return size * (
            1 + shape_of(node.all_input_nodes[0])[-1] * (_ON_THE_CPU if u55 else _PRODUCT)
        )
    read = [math.prod(shape_of(x)) for x in node.all_input_nodes if network.rounding_of(x)]
    return max([size, *read]) * (_NORM if kind(node) == "normalize" else 1)
