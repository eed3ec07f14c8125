"""Orders the units of a graph by what 16 bits buy for their cost."""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.kinds import kind
from armsdk.lower.quantize.tune.network import EXACT, Network
from armsdk.lower.quantize.tune.operators import shape_of
from armsdk.lower.quantize.tune.plan import Plan
from armsdk.lower.quantize.tune.sensitivity import gradients, watched
from armsdk.lower.quantize.tune.simulation import Batch, Simulation, chunks
from armsdk.lower.quantize.tune.units import Names, Units
from armsdk.npu.timing.layers import convolution_cycles, copy_cycles, depthwise_cycles
from armsdk.spec.npu import Family, Npu

Edge = tuple[Node, Node]  # A reader, and the quantize node of what it reads.

# Costs are counted in passes over one value. Only the order of the mixes rests on them.
_NORM, _ON_THE_CPU = 8, 16


@dataclass(frozen=True)
class _Crossing:
    """A tensor on its way to one reader. It has 16 bits only if all its units do."""

    units: Names
    noise: float  # At the outputs, with 8 bits.


@dataclass(frozen=True)
class _Border:
    """Between an operator and a group of tensors. Unequal precisions take a rescale here."""

    sides: tuple[str, str]
    size: int

    def cost(self, wide: Container[str]) -> int:
        return self.size * ((self.sides[0] in wide) != (self.sides[1] in wide))


class Mixes:
    """Ever larger sets of 16-bit units, by their numbers. The last has all that can have them."""

    def __init__(
        self, units: Units, plan: Plan, batch: Batch, powers: Sequence[float], npu: Npu
    ) -> None:
        network = units.network
        self._costs: dict[str, float] = defaultdict(float)
        self._borders: dict[str, list[_Border]] = defaultdict(list)
        for node, unit in units.of_operator.items():
            self._costs[unit] += _cost(node, network, npu)
            read = filter(None, map(network.rounding_of, node.all_input_nodes))
            for rounding in (*read, *(x for x in node.users if x in network.group_of)):
                sides = unit, network.group_of[rounding].name
                border = _Border(sides, math.prod(shape_of(rounding)))
                for side in set(sides):
                    self._borders[side].append(border)
        crossings = []
        for (reader, rounding), noise in _noises(network, plan, batch, powers).items():
            reading = {units.of_operator[reader]} if reader in units.of_operator else set()
            crossings.append(_Crossing(units.behind(rounding) | reading, noise))
        self._given = units.given
        self._additions = [*self._widen(units, crossings), units.free]

    def __len__(self) -> int:
        return len(self._additions)

    def __getitem__(self, number: int) -> Names:
        return self._given.union(*self._additions[: number + 1])

    def cost(self, wide: Names) -> float:
        borders = {id(x): x for name in wide for x in self._borders[name]}.values()
        return sum(self._costs[name] for name in sorted(wide)) + sum(x.cost(wide) for x in borders)

    def _widen(self, units: Units, crossings: list[_Crossing]) -> Iterator[Names]:
        """Always take the units that remove the most noise for their cost."""
        wide = set(units.given)
        touching: dict[str, list[_Crossing]] = defaultdict(list)
        places: dict[str, list[int]] = defaultdict(list)
        for place, crossing in enumerate(crossings):
            for name in crossing.units:
                touching[name].append(crossing)
                places[name].append(place)

        def worth(more: Names) -> float:
            def is_wide(name: str) -> bool:
                return name in wide or name in more

            names = sorted(more)
            changed = dict.fromkeys(x for name in names for x in touching[name])
            gain = sum(x.noise for x in changed if all(map(is_wide, x.units)))
            cost = sum(self._costs[name] for name in names)
            for border in {id(x): x for name in names for x in self._borders[name]}.values():
                first, second = map(is_wide, border.sides)
                cost += border.size * (first != second) - border.cost(wide)
            return gain / max(cost, 1)

        latest: dict[int, float] = {}  # A choice that is priced anew stays in the heap.
        choices: list[tuple[float, int]] = []

        def price(changed: Iterable[int]) -> None:
            found = cache(worth)
            for place in changed:
                more = crossings[place].units - wide
                latest[place] = -found(more) if more and more <= units.free else math.inf
                heapq.heappush(choices, (latest[place], place))

        price(range(len(crossings)))
        while choices:
            key, place = heapq.heappop(choices)
            more = crossings[place].units - wide
            if key == latest[place] and more and more <= units.free:
                near = {name for own in more for x in touching[own] for name in x.units}
                near |= {name for own in more for x in self._borders[own] for name in x.sides}
                changed = {place for name in near - wide for place in places[name]}
                wide |= more
                price(changed)
                yield more


class _Reads(Simulation):
    """Keeps what each operator reads."""

    def __init__(self, network: Network, plan: Plan) -> None:
        super().__init__(network, plan, "nothing")
        self.seen: dict[Edge, Tensor] = {}

    def read(self, reader: Node, source: Node) -> Any:
        rounding = self.network.rounding_of(source)
        if not rounding or kind(reader) in kinds.COPIES:
            return self.values[source]
        return self.seen.setdefault((reader, rounding), watched(self.values[source]))

    def round(self, site: Node, value: Tensor) -> Tensor:
        """A rescale reads a tensor too."""
        return self.read(site, site.all_input_nodes[0])  # type: ignore[no-any-return]


def _noises(
    network: Network, plan: Plan, batch: Batch, powers: Sequence[float]
) -> dict[Edge, float]:
    noises: dict[Edge, float] = defaultdict(float)
    random, output = torch.Generator().manual_seed(0), network.module.graph.output_node()
    for chunk in chunks(network, batch):
        reads = _Reads(network, plan)
        with torch.enable_grad():
            reads.run(chunk)
            targets = [reads.read(output, target) for target in network.targets]
            found = gradients(targets, powers, list(reads.seen.values()), random)
        for (edge, value), gradient in zip(reads.seen.items(), found, strict=True):
            effect = (plan.grids[edge[1].name].round(value) - value) * gradient
            noises[edge] += float(effect.reshape(len(effect), -1).nansum(1).square().sum())
    return dict(noises)


def _cost(node: Node, network: Network, npu: Npu) -> float:
    if kind(node) in kinds.RESHAPES or not isinstance(node.meta.get("val"), Tensor):
        return 0
    size = math.prod(shape_of(node))
    if layer := network.layers.get(node.name):
        channels, depth, *kernel = layer.weight.meta[EXACT].shape
        pixels = max(1, size // channels)
        return size + _added_passes(npu, pixels, channels, depth, [1, 1, *kernel][-2:])
    if kind(node) in kinds.PRODUCTS:
        depth, channels = shape_of(node.all_input_nodes[0])[-1], (1, *shape_of(node))[-1]
        if npu.family is not Family.U85:  # It has none of 16 bits.
            return size * (1 + depth * _ON_THE_CPU)
        return size + _added_passes(npu, size // channels, channels, depth, [1, 1])
    read = [math.prod(shape_of(x)) for x in node.all_input_nodes if network.rounding_of(x)]
    if kind(node) in kinds.CLAMPS and not read:
        return 0
    return max([size, *read]) * (_NORM if kind(node) == "normalize" else 1)


def _added_passes(npu: Npu, pixels: int, channels: int, depth: int, kernel: Sequence[int]) -> float:
    """By the timing model. A layer that waits for its weights takes no longer with 16 bits."""
    rows = math.isqrt(pixels)
    output = 1, rows, -(-pixels // rows), channels
    narrow, wide = (
        convolution_cycles(npu, output, kernel, depth, item_bytes)
        if depth > 1
        else depthwise_cycles(npu, output, kernel, item_bytes)
        for item_bytes in (1, 2)
    )
    return max(0, wide - narrow) / copy_cycles(npu, 1)
