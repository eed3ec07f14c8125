"""The common masks, which stand right before a softmax: a constant one, or a masked_fill."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.lower.graph.editing import add_weight, calls, constant_value, replacing
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.rewrite.masks.attention import ATTENTION
from armsdk.lower.rewrite.masks.depth import HIDDEN, softmax_margin

aten = torch.ops.aten


@dataclass
class _Mask:
    node: Node  # An attention, an addition or a masked_fill.
    scores: Node | None  # None inside an attention.
    bias: Tensor | None  # What it adds to the scores. None if the positions depend on the input.
    low: float = math.inf
    high: float = -math.inf


@torch.no_grad()
def soften_direct_masks(
    module: GraphModule, samples: Sequence[tuple[Tensor, ...]], precision_of: Callable[[Node], str]
) -> None:
    masks = list(filter(_is_deep, _find_masks(module)))
    if not masks:
        return
    for sample in samples:
        interpreter = Interpreter(module, garbage_collect_values=False)
        interpreter.run(*sample)
        for mask in masks:
            scores = _scores(mask, interpreter.env)
            mask.low = min(mask.low, float(scores.min()))
            mask.high = max(mask.high, float(scores.max()))
    for mask in masks:
        if math.isfinite(mask.high - mask.low):
            _soften(module, mask, precision_of(mask.node))
    module.graph.eliminate_dead_code()
    module.recompile()


def _is_deep(mask: _Mask) -> bool:
    """Not if it hides a whole row, whose result depends on the very depth."""
    bias = mask.bias
    return bias is None or bool(bias.min() <= HIDDEN < bias.amax(-1).min())


def _find_masks(module: GraphModule) -> Iterator[_Mask]:
    for node in calls(module, ATTENTION):
        arguments = named_arguments(node)
        if arguments["is_causal"]:
            shape = [arguments[name].meta["val"].shape[-2] for name in ("query", "key")]
            yield _Mask(node, None, torch.full(shape, -math.inf).triu(1))
        elif (given := _constant(module, arguments["attn_mask"])) is not None:
            yield _Mask(node, None, _as_bias(~given) if given.dtype == torch.bool else given)

    for softmax in calls(module, aten.softmax.int):
        node = softmax.all_input_nodes[0]
        if len(node.users) > 1 or softmax.args[1] not in (-1, node.meta["val"].dim() - 1):
            continue
        operands: Any = node.args
        if node.target == aten.masked_fill.Scalar and operands[2] <= HIDDEN:
            hidden = _constant(module, operands[1])
            yield _Mask(node, operands[0], None if hidden is None else _as_bias(hidden))
        elif node.target == aten.add.Tensor and not node.kwargs:
            for scores, other in (operands, operands[::-1]):
                if isinstance(scores, Node) and (bias := _constant(module, other)) is not None:
                    yield _Mask(node, scores, bias)
                    break


def _constant(module: GraphModule, operand: object) -> Tensor | None:
    return constant_value(module, operand) if isinstance(operand, Node) else None


def _as_bias(hidden: Tensor) -> Tensor:
    return torch.where(hidden, -math.inf, 0.0)


def _scores(mask: _Mask, values: dict[Node, Any]) -> Tensor:
    if mask.scores is not None:
        scores: Tensor = values[mask.scores]
        return scores
    arguments = named_arguments(mask.node)
    query, key = values[arguments["query"]], values[arguments["key"]]
    if arguments["enable_gqa"]:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    return torch.matmul(query, key.mT).mul(arguments["scale"] or query.shape[-1] ** -0.5)


def _soften(module: GraphModule, mask: _Mask, precision: str) -> None:
    node = mask.node
    row = named_arguments(node)["key"].meta["val"].mT if mask.scores is None else node.meta["val"]
    margin = softmax_margin(row.shape[-1], precision)
    if mask.bias is None:
        node.update_arg(2, mask.low - margin)
        return
    visible = mask.bias > HIDDEN
    floor = float(mask.bias[visible].min()) - (mask.high - mask.low) - margin
    bias = add_weight(module, node, torch.where(visible, mask.bias, floor))
    if mask.scores is None:
        arguments = named_arguments(node)
        node.args = (*node.args[:3], bias, arguments["dropout_p"], False)
        node.kwargs = {name: arguments[name] for name in ("scale", "enable_gqa")}
    else:
        with replacing(module, node) as add:
            add(aten.add.Tensor, mask.scores, bias)
