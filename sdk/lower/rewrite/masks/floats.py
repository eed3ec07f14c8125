"""Keeps a mask in float where its very depth shows in the results, as in masked logits."""

from collections.abc import Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph.pins import pin_to_float
from armsdk.lower.rewrite.engine import is_any, rewrite_call
from armsdk.lower.rewrite.masks.depth import HIDDEN
from armsdk.lower.rewrite.masks.sources import LAYERS, MaskSource
from armsdk.lower.rewrite.masks.values import Values

aten = torch.ops.aten

_BEYOND_ANY_DATA = 1e9
_REASON = "Its mask's depth shows in the outputs, and no integer range holds that and the data."


def is_unquantizable(nodes: Collection[Node], values: Values) -> bool:
    """Not if the values reach a layer: then they are no mask, and the layer belongs on the NPU."""
    tensors = [values[node] for node in nodes if isinstance(values[node], Tensor)]
    is_huge = any(
        ((x <= HIDDEN) | (x >= _BEYOND_ANY_DATA)).any() for x in map(Tensor.float, tensors)
    )
    return is_huge and not any(is_any(node, LAYERS) for node in nodes)


def keep_in_float(
    module: GraphModule, nodes: Collection[Node], sources: Collection[MaskSource]
) -> None:
    for node in nodes:
        if node.op == "call_function":
            pin_to_float(node, _REASON)
    for source in sources:
        # Arm's passes write 255 in place of any infinite number, but leave weights alone.
        if source.position and is_any(source.node, (aten.masked_fill, aten.mul, aten.where)):
            rewrite_call(module, source.node, partial(_with_tensors, source.node.target))


def _with_tensors(operator: Any, *args: Any) -> Any:
    tensors = (x if isinstance(x, Tensor) else torch.full((), float(x)) for x in args)
    return operator.overloadpacket(*tensors)
