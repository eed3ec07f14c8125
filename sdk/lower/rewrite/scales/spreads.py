"""Where the values of some tensors lie on the calibration data, element by element."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.data.noise import looks_like_noise
from armsdk.lower.rewrite.scales.moves import (
    is_float32,
    is_move,
    moved,
    operands,
    reached,
    shape_of,
    stored_value,
)
from armsdk.program.plan import Array
from armsdk.reference.baseline import FEWEST_SAMPLES

Samples = Sequence[tuple[Tensor, ...]]

UNEVEN = 8  # On a grid this much wider than itself, a tensor loses three bits.
DEVIATIONS = 3  # How far from its mean a column is taken to reach, at least.

# The pass takes as many samples as fit a budget of computed elements. A call counts as so many.
_BUDGET, _CALL = 2**23, 2**11
_FEWEST_RUN, _MOST_RUN = 16, 256
_FLOAT_ROUNDING = 2.0**-20
_SPIKE = 4
_FEW = 1 / 8  # A smaller share of narrow columns is taken for channels that are nearly dead.


@dataclass(frozen=True)
class Spread:
    """The tensors have one shape, and are float64."""

    low: Tensor
    high: Tensor
    mean: Tensor
    variance: Tensor

    @cached_property
    def span(self) -> float:
        """What one grid must cover, which includes zero. It is 0 if there is nothing to go by."""
        span = self.high.max().clamp(min=0) - self.low.min().clamp(max=0)
        return float(span.nan_to_num(posinf=0))

    def by_column(self, columns: Sequence[int]) -> Self:
        """Pooled over the axes along which the shape `columns` would be broadcast."""
        sizes = [1] * (self.low.dim() + 1 - len(columns)) + list(columns)
        axes = [axis for axis, size in enumerate(sizes) if size == 1]
        mean = self.mean[None].mean(axes, keepdim=True)
        variance = (self.variance + (self.mean - mean).square()).mean(axes)
        pooled = self.low[None].amin(axes), self.high[None].amax(axes), mean, variance
        return type(self)(*(x.reshape(tuple(columns)) for x in pooled))

    def recoded(self, gain: Tensor, shift: Tensor) -> Self:
        """`gain` is positive."""
        low, high, mean = (x * gain + shift for x in (self.low, self.high, self.mean))
        return type(self)(low, high, mean, self.variance * gain.square())

    def centre_and_width(self) -> tuple[Tensor, Tensor]:
        """Of the interval that each element is expected in. A constant one has no width."""
        reach = DEVIATIONS * self.variance.sqrt()
        low, high = self.low.minimum(self.mean - reach), self.high.maximum(self.mean + reach)
        centre, width = (low + high) / 2, high - low
        # A spike would put the centre so far from the usual values that float32 loses their bits.
        is_spike = (self.mean.abs() * _SPIKE < centre.abs()) & (width > centre.abs())
        centre, width = centre.where(~is_spike, 0), width + 2 * centre.abs() * is_spike
        return centre.float().double(), width.where(width > _FLOAT_ROUNDING * centre.abs(), 0)


class Spreads:
    """Measures `nodes` in one float pass. What moves make of them is known too, even later."""

    def __init__(
        self, module: GraphModule, nodes: Collection[Node], samples: Samples, state_count: int
    ) -> None:
        self._module, self._state_count = module, state_count
        sources = reached(nodes, lambda node: operands(node) if is_move(node) else ())
        measured = {x for x in sources if not is_move(x) and x.op != "get_attr"}
        needed = sorted(reached(measured, lambda node: node.all_input_nodes))
        self._samples = _chosen(samples, needed)
        self._known = _measure(module, measured, needed, self._samples)
        self.stale: set[Node] = set()  # A mend has changed their values.

    def __getitem__(self, node: Node) -> Spread:
        if node not in self._known:
            waiting = reached([node], lambda x: () if x in self._known else operands(x))
            for step in sorted(waiting - self._known.keys()):
                self._known[step] = self._derived(step)
        return self._known[node]

    def __setitem__(self, node: Node, spread: Spread) -> None:
        self._known[node] = spread

    def replace(self, old: Node, new: Node) -> None:
        """`new` now has the values of `old`."""
        if old in self._known:
            self._known[new] = self._known[old]

    def recode(self, node: Node, gain: Tensor, shift: Tensor) -> None:
        """It now gives `x * gain + shift` in place of `x`."""
        if node in self._known:
            self._known[node] = self._known[node].recoded(gain, shift)

    @property
    def count(self) -> int:
        """Of distinct samples."""
        return len(self._samples)

    @cached_property
    def on_noise(self) -> bool:
        inputs = (sample[: len(sample) - self._state_count] for sample in self._samples)
        return looks_like_noise([tuple(map(_array, sample)) for sample in inputs])

    def least_span(self, node: Node) -> float:
        """Its span, with room for what so few values may have missed."""
        return self[node].span * doubt(self.count * shape_of(node).numel())

    def _derived(self, node: Node) -> Spread:
        if node.op == "get_attr":
            value = stored_value(self._module, node).double()
            return Spread(value, value, value, torch.zeros_like(value))
        return Spread(
            moved(self._module, node, lambda x: self._known[x].low),
            moved(self._module, node, lambda x: self._known[x].high),
            moved(self._module, node, lambda x: self._known[x].mean),
            moved(self._module, node, lambda x: self._known[x].variance, fill=0),
        )


def doubt(count: int) -> float:
    """By what factor `count` values may lie closer together than their kind does, by chance."""
    return 1 + 8 / (count - 2) if count >= FEWEST_SAMPLES else torch.inf


def is_lossy(span: float, widths: Tensor) -> bool:
    """Whether half of the elements lose three bits on a grid of `span`, or some lose four."""
    losses = span / widths[widths > 0]
    most, some = ((losses >= UNEVEN * factor).double().mean() for factor in (1, 2))
    return bool(most >= 1 / 2 or some >= _FEW)


def _chosen(samples: Samples, nodes: list[Node]) -> Samples:
    """Distinct ones, from all over the set."""
    calls = [x for x in nodes if x.op != "get_attr"]
    work = sum(_CALL + (shape_of(x).numel() if is_float32(x) else 0) for x in calls)
    count = min(max(_BUDGET // max(work, 1), _FEWEST_RUN), _MOST_RUN, len(samples))
    picked = (samples[index * len(samples) // count] for index in range(count))
    return list({hash(tuple(_array(x).tobytes() for x in s)): s for s in picked}.values())


def _array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _measure(
    module: GraphModule, measured: set[Node], needed: list[Node], samples: Samples
) -> dict[Node, Spread]:
    interpreter = Interpreter(module)
    ports = module.graph.find_nodes(op="placeholder")
    last_reader = {source: node for node in needed for source in node.all_input_nodes}
    sums: dict[Node, list[Tensor]] = {}
    for count, sample in enumerate(samples, 1):
        interpreter.env = values = dict(zip(ports, sample, strict=True))
        for node in needed:
            if node not in values:
                values[node] = interpreter.run_node(node)
            if node in measured:
                _add(sums.setdefault(node, []), values[node].double(), count)
            for source in node.all_input_nodes:
                if last_reader[source] is node:
                    del values[source]
    return {
        node: Spread(low, high, mean, squares / max(len(samples) - 1, 1))
        for node, (low, high, mean, squares) in sums.items()
    }


def _add(sums: list[Tensor], value: Tensor, count: int) -> None:
    """Welford's update, which a large offset does not disturb."""
    low, high, mean, squares = sums or (value, value, value, torch.zeros_like(value))
    change = value - mean
    mean = mean + change / count
    sums[:] = low.minimum(value), high.maximum(value), mean, squares + change * (value - mean)
