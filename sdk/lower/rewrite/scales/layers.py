"""Layers whose weights can undo a scale and a shift of what they read, or apply one to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import add_weight
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.engine import is_any
from armsdk.lower.rewrite.scales.building import note_recoding
from armsdk.lower.rewrite.scales.moves import is_float32, shape_of, stored_value

aten = torch.ops.aten

_CONVOLUTIONS = kinds.families(kinds.CONVOLUTIONS | {"conv_transpose2d"})
_RECURRENT = tuple(family.input for family in kinds.families(kinds.RECURRENT))
_LARGEST_WEIGHT = 127


@dataclass(frozen=True)
class WeightedLayer:
    """A column is the part of the input that one weight of each output channel meets."""

    module: GraphModule
    node: Node

    @property
    def source(self) -> Node:
        return self.node.all_input_nodes[0]

    @property
    def is_recurrent(self) -> bool:
        return is_any(self.node, (*_RECURRENT, aten.lstm_cell))

    @property
    def is_padded(self) -> bool:
        """Its zeros would not be shifted with the data."""
        if self._is_transposed:
            return True
        padding = named_arguments(self.node).get("padding", ())
        if isinstance(padding, str):
            return padding == "same" and self._kernel.numel() > 1
        return any(padding)

    @property
    def columns(self) -> tuple[int, ...]:
        """Their shape: the channels, and each axis that the kernel covers whole."""
        channels, *sizes = shape_of(self.source)[-1 - len(self._kernel) :]
        pairs = zip(sizes, self._kernel, strict=True)
        return channels, *(n if n == taps and not self.is_padded else 1 for n, taps in pairs)

    @property
    def channels(self) -> tuple[int, ...]:
        """The shape of one value for each channel of the result."""
        return shape_of(self.node)[-1 - len(self._kernel)], *(1 for _ in self._kernel)

    @property
    def fan_in(self) -> int:
        return shape_of(_terms(self.node)[0][0]).numel() // self.channels[0]

    @property
    def largest_bias(self) -> float:
        bias = self._bias()
        return 0.0 if bias is None else float(bias.abs().max())

    def noise(self, steps: Tensor) -> Tensor:
        """The power in each output channel of errors as large as `steps` in the columns."""
        return (self._weight() * self._per_weight(steps)).square().flatten(1).sum(1)

    def weight_noise(self, powers: Tensor, widths: Tensor | None = None) -> Tensor:
        """The power in each output channel from rounding the weights, after `read` has evened them.

        `powers` are the mean squares of the columns.
        """
        weight = self._weight()
        widths = torch.ones(()) if widths is None else self._per_weight(widths)
        steps = (weight * widths).abs().flatten(1).amax(1) / _LARGEST_WEIGHT
        evened = (self._per_weight(powers) / widths.square()).nan_to_num().expand_as(weight)
        return steps.square() / 12 * evened.flatten(1).sum(1)

    def loss(self, steps: Tensor, finer: Tensor) -> float:
        """How many times less the channels would err with the `finer` steps, on average."""
        before, after = self.noise(steps), self.noise(finer)
        return float((before / after)[after > 0].mean().sqrt().nan_to_num(1))

    def equal_shares(self, widths: Tensor) -> Tensor:
        """How wide each column would be if it mattered as much to some channel as its others do."""
        weight, power = self._weight(), self.noise(widths)
        shares = weight.square() * weight[0].numel() / power.view(-1, *[1] * (weight.dim() - 1))
        grouped = torch.unflatten(shares.nan_to_num(posinf=0), 0, (self._groups, -1))
        shares = grouped.amax(1).flatten(0, 1)
        pooled = shares.sum_to_size(self.columns) * widths.numel() / shares.numel()
        return pooled.rsqrt()

    def read(self, source: Node, gain: Tensor, centre: Tensor | None = None) -> None:
        """Take `source`, which holds `(x - centre) * gain` for each column of today's `x`."""
        weight, bias = self._weight(), self._bias()
        if centre is not None and centre.any():
            added = (weight * self._per_weight(centre)).flatten(1).sum(1)
            bias = added if bias is None else bias + added
        self._store(weight / self._per_weight(gain), bias)
        self.node.update_arg(0, source)

    def give(self, gain: Tensor, shift: Tensor) -> None:
        """Give `y * gain + shift` for each channel of today's `y`."""
        note_recoding(self.node, gain, shift)
        weight, bias = self._weight(), self._bias()
        gain, shift = (x.expand(self.channels).flatten() for x in (gain, shift))
        bias = shift if bias is None else bias * gain + shift
        self._store(weight * gain.view(-1, *[1] * (weight.dim() - 1)), bias)

    @property
    def _is_transposed(self) -> bool:
        return is_any(self.node, (aten.conv_transpose2d,))

    @property
    def _groups(self) -> int:
        return int(named_arguments(self.node).get("groups", 1))

    @property
    def _kernel(self) -> torch.Size:
        return shape_of(_terms(self.node)[0][0])[2:]

    def _weight(self) -> Tensor:
        weight = torch.cat([stored_value(self.module, x) for x, _ in _terms(self.node)]).double()
        return weight.transpose(0, 1) if self._is_transposed else weight

    def _bias(self) -> Tensor | None:
        biases = [stored_value(self.module, x).flatten() for _, x in _terms(self.node) if x]
        return torch.cat(biases).double() if biases else None

    def _per_weight(self, values: Tensor) -> Tensor:
        """One value for each column, arranged to broadcast against the weights."""
        grouped = torch.unflatten(values.expand(self.columns), 0, (self._groups, -1))
        if self._groups == 1:
            return grouped
        return grouped.repeat_interleave(self.channels[0] // self._groups, 0)

    def _store(self, weight: Tensor, bias: Tensor | None) -> None:
        """The layer gets weights of its own, since other calls may share the ones that it has."""
        node, named = self.node, named_arguments(self.node)
        weight = weight.transpose(0, 1) if self._is_transposed else weight

        def added(values: Tensor) -> Node:
            return add_weight(self.module, node, values.float())

        if is_any(node, _RECURRENT):
            named |= _recurrent_terms(named, weight, bias, added)
        else:
            names = ("w_ih", "b_ih") if self.is_recurrent else ("weight", "bias")
            named |= zip(names, (added(weight), None if bias is None else added(bias)), strict=True)
        node.args, node.kwargs = tuple(named.values()), {}


def layer_of(module: GraphModule, node: Node) -> WeightedLayer | None:
    known = (aten.linear, aten.lstm_cell, *_CONVOLUTIONS, *_RECURRENT)
    if not is_any(node, known) or float_reason(node):
        return None
    layer, terms = WeightedLayer(module, node), _terms(node)
    constants = [x for pair in terms for x in pair if x]
    if not all(x.op == "get_attr" and is_float32(x) for x in constants):
        return None
    weight, bias = terms[0]
    is_transposed = is_any(node, (aten.conv_transpose2d,))
    if len(shape_of(weight)) < 2 or (is_transposed and named_arguments(node)["groups"] > 1):
        return None
    if bias and shape_of(bias) != (shape_of(weight)[is_transposed],):
        return None
    return layer if is_float32(layer.source) and layer.source.op != "get_attr" else None


def _terms(node: Node) -> list[tuple[Node, Node | None]]:
    """The weights and the bias that meet the input, for each direction of a recurrent layer."""
    named = named_arguments(node)
    if is_any(node, _RECURRENT):
        sets = _parameter_sets(named)[: 1 + named["bidirectional"]]
        return [(terms[0], terms[2] if named["has_biases"] else None) for terms in sets]
    return [(named["w_ih"], named["b_ih"]) if "w_ih" in named else (named["weight"], named["bias"])]


def _parameter_sets(named: dict[str, Any]) -> list[list[Node]]:
    parameters = list(named["params"])
    size = len(parameters) // (named["num_layers"] * (1 + named["bidirectional"]))
    return [parameters[start : start + size] for start in range(0, len(parameters), size)]


def _recurrent_terms(
    named: dict[str, Any], weight: Tensor, bias: Tensor | None, added: Callable[[Tensor], Node]
) -> dict[str, Any]:
    sets, sides = _parameter_sets(named), 1 + named["bidirectional"]
    if bias is None:
        bias = torch.zeros(len(weight))
    if not named["has_biases"]:
        for terms in sets:
            terms[2:2] = (added(torch.zeros(len(weight) // sides)) for _ in range(2))
    for terms, rows, shifts in zip(sets, weight.chunk(sides), bias.chunk(sides), strict=False):
        terms[0], terms[2] = added(rows), added(shifts)
    return {"params": [x for terms in sets for x in terms], "has_biases": True}
