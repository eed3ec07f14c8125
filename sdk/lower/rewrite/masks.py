"""Makes the masks in front of a softmax just deep enough to hide their positions.

A mask of -inf or -1e9 would take nearly all codes of the scores' range.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Interpreter, Node

from armsdk.lower.graph.editing import add_weight, calls, constant_value, replacing

aten = torch.ops.aten

_HIDDEN = -1e4  # The shallowest mask in common use.
_ATTENTION = aten.scaled_dot_product_attention.default
# All hidden positions of a row together get less than this share.
_LEAK = {"int8": 2**-10, "a16w8": 2**-18}


@dataclass
class _Mask:
    node: Node  # An attention, an addition or a masked_fill.
    scores: Node | None  # None inside an attention.
    bias: Tensor | None  # What it adds to the scores. None if the positions depend on the input.
    low: float = math.inf
    high: float = -math.inf


@torch.no_grad()
def soften_masks(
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
            _soften(module, mask, _LEAK[precision_of(mask.node)])
    module.graph.eliminate_dead_code()
    module.recompile()


def masked_scores(module: GraphModule) -> set[Node]:
    """The nodes whose values `soften_masks` would change."""
    return {mask.node for mask in filter(_is_deep, _find_masks(module)) if mask.scores is not None}


def _is_deep(mask: _Mask) -> bool:
    """Not if it hides a whole row, whose result depends on the very depth."""
    bias = mask.bias
    return bias is None or bool(bias.min() <= _HIDDEN < bias.amax(-1).min())


def _find_masks(module: GraphModule) -> Iterator[_Mask]:
    for node in calls(module, _ATTENTION):
        arguments = _arguments(node)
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
        if node.target == aten.masked_fill.Scalar and operands[2] <= _HIDDEN:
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


def _arguments(attention: Node) -> dict[str, Any]:
    schema = _ATTENTION._schema.arguments
    given = dict(zip((argument.name for argument in schema), attention.args, strict=False))
    return {argument.name: argument.default_value for argument in schema} | given | attention.kwargs


def _scores(mask: _Mask, values: dict[Node, Any]) -> Tensor:
    if mask.scores is not None:
        scores: Tensor = values[mask.scores]
        return scores
    arguments = _arguments(mask.node)
    query, key = values[arguments["query"]], values[arguments["key"]]
    if arguments["enable_gqa"]:
        key = key.repeat_interleave(query.shape[-3] // key.shape[-3], -3)
    return torch.matmul(query, key.mT).mul(arguments["scale"] or query.shape[-1] ** -0.5)


def _soften(module: GraphModule, mask: _Mask, leak: float) -> None:
    node = mask.node
    row = _arguments(node)["key"].meta["val"].mT if mask.scores is None else node.meta["val"]
    margin = math.log(row.shape[-1] / leak)
    if mask.bias is None:
        node.update_arg(2, mask.low - margin)
        return
    visible = mask.bias > _HIDDEN
    floor = float(mask.bias[visible].min()) - (mask.high - mask.low) - margin
    bias = add_weight(module, node, torch.where(visible, mask.bias, floor))
    if mask.scores is None:
        arguments = _arguments(node)
        node.args = (*node.args[:3], bias, arguments["dropout_p"], False)
        node.kwargs = {name: arguments[name] for name in ("scale", "enable_gqa")}
    else:
        with replacing(module, node) as add:
            add(aten.add.Tensor, mask.scores, bias)
