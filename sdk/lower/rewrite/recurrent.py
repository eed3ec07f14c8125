"""Gives small recurrent layers fewer and wider operations.

On the NPU, a step of a small layer takes about as long as one of twice the width.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import Replacement, calls
from armsdk.lower.rewrite.engine import Rules, apply_rules, rewrite_call
from armsdk.spec.options import Objective

aten = torch.ops.aten

_WIDEST = 32
_MOST_STEPS_AT_ONCE: dict[Objective, int] = {"speed": 8, "size": 1}

_Tensors = Sequence[Tensor]
_Step = Callable[[_Tensors, _Tensors, Tensor, Tensor], _Tensors]


def rules(u55: bool) -> Rules:
    return {
        aten.gru.input: partial(_both_ways, aten.gru.input),
        aten.lstm.input: partial(_both_ways, aten.lstm.input),
    }


def _both_ways(
    layer: Callable[..., Any],
    x: Tensor,
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    trains: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> object:
    size, half, time = weights[1].shape[1], len(weights) // 2, int(batch_first)
    if not is_bidirectional or layers > 1 or size > _WIDEST or half != 2 + 2 * has_biases:
        return NotImplemented

    def joined(both: Tensor) -> Tensor:
        return both.transpose(0, 1).reshape(1, -1, 2 * size)

    wide = _side_by_side(weights[:half], weights[half:])
    first = joined(state) if isinstance(state, Tensor) else list(map(joined, state))
    settings = has_biases, 1, dropout, trains, False, batch_first
    y, *last = layer(torch.cat([x, x.flip(time)], 2), first, wide, *settings)
    y = torch.cat([y.narrow(2, 0, size), y.narrow(2, size, size).flip(time)], 2)
    return y, *(each.reshape(-1, 2, size).transpose(0, 1) for each in last)


def _side_by_side(first: Sequence[Tensor], second: Sequence[Tensor]) -> list[Tensor]:
    """The weights of one layer that does the work of two of the same size."""
    size = first[1].shape[1]

    def joined(left: Tensor, right: Tensor) -> Tensor:
        join = torch.block_diag if left.dim() == 2 else lambda *both: torch.cat(both)
        return torch.cat(list(map(join, left.split(size), right.split(size))))

    return list(map(joined, first, second))


def shorten_steps(module: GraphModule, objective: Objective) -> None:
    while _join_twins(module):
        pass
    steps = {aten.gru.input: _gru_step, aten.lstm.input: _lstm_step}
    most = _MOST_STEPS_AT_ONCE[objective]
    apply_rules(module, {layer: partial(_unrolled, step, most) for layer, step in steps.items()})


def _join_twins(module: GraphModule) -> bool:
    """Grouped layers take parts of one tensor, so those can share a scale."""
    seen: dict[object, Node] = {}
    for layer in calls(module, aten.gru.input):
        x, state, weights, *settings = cast(Any, layer.args)
        _, layers, _, _, is_bidirectional, _ = settings
        if layers > 1 or is_bidirectional or state.meta["val"].shape[2] > _WIDEST:
            continue
        moves, sources = _moves_before(layer)
        kept = frozenset(source for source in sources if source.op == "call_function")
        key = kept, x.meta["val"].shape, state.meta["val"].shape, *settings
        if not kept or (twin := seen.setdefault(key, layer)) is layer:
            continue
        for node in sorted(moves | {x for x in sources if x.op == "get_attr"}):
            if node > twin:
                twin.prepend(node)
        both = Replacement(module, twin)(_both_layers, twin.args, (x, state, weights))
        for start, single in (0, twin), (2, layer):
            for item in single.users.copy():
                item.args = both, start + cast(int, item.args[1])
            module.graph.erase_node(single)
        return rewrite_call(module, both, _both_layers)
    return False


def _moves_before(layer: Node) -> tuple[set[Node], set[Node]]:
    """The nodes that only move values on their way to a layer, and where the values come from."""
    moves, sources, waiting = set(), set(), list(layer.all_input_nodes)
    while waiting:
        node = waiting.pop()
        if kinds.kind(node) not in kinds.COPIES | {"narrow", "zeros"}:
            sources.add(node)
        elif node not in moves:
            moves.add(node)
            waiting += node.all_input_nodes
    return moves, sources


def _both_layers(first: Sequence[Any], second: Sequence[Any]) -> tuple[Tensor, ...]:
    x, state = (torch.cat(pair, 2) for pair in zip(first[:2], second[:2], strict=True))
    y, last = aten.gru.input(x, state, _side_by_side(first[2], second[2]), *first[3:])
    size = first[1].shape[2]
    return tuple(both[..., start : start + size] for start in (0, size) for both in (y, last))


def _unrolled(
    step: _Step,
    most_at_once: int,
    x: Tensor,
    state: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    trains: bool,
    is_bidirectional: bool,
    batch_first: bool,
) -> object:
    """The gates of a step share one product and one table."""
    size, time = weights[1].shape[1], int(batch_first)
    is_plain = layers == 1 and not is_bidirectional and len(weights) == 2 + 2 * has_biases
    if not is_plain or size > 2 * _WIDEST or x.shape[time] == 1:
        return NotImplemented
    # In both kinds of layer the third block of rows gives the new values, and the others gates.
    blocks = [terms.split(size) for terms in weights]
    gates = [torch.cat([*terms[:2], *terms[3:]]) for terms in blocks]
    news = [terms[2] for terms in blocks]
    memory: _Tensors = [each[0] for each in ([state] if isinstance(state, Tensor) else state)]
    # Several steps' inputs go through their weights at once. The results wait in RAM, so they
    # get no more bytes than the input has as floats.
    at_once = max(1, min(most_at_once, 4 * x.shape[time] * x.shape[2] // len(weights[0])))
    outputs = []
    for run in x.split(at_once, time) if x.shape[time] > at_once else [x]:
        fed = [F.linear(run, *terms[::2]).unbind(time) for terms in (gates, news)]
        for for_gates, for_news in zip(*fed, strict=True):
            opened = (for_gates + F.linear(memory[0], *gates[1::2])).sigmoid().split(size, 1)
            memory = step(memory, opened, for_news, F.linear(memory[0], *news[1::2]))
            outputs.append(memory[0])
    y = torch.cat(outputs, 1).unflatten(1, (-1, size))
    return y if batch_first else y.transpose(0, 1), *(each[None] for each in memory)


def _gru_step(memory: _Tensors, gates: _Tensors, fed: Tensor, kept: Tensor) -> _Tensors:
    (hidden,), (reset, update) = memory, gates
    candidate = (fed + reset * kept).tanh()
    return (candidate + update * (hidden - candidate),)


def _lstm_step(memory: _Tensors, gates: _Tensors, fed: Tensor, kept: Tensor) -> _Tensors:
    (_, cell), (admit, keep, show) = memory, gates
    cell = keep * cell + admit * (fed + kept).tanh()
    return show * cell.tanh(), cell
