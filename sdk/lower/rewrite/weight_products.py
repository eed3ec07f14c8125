"""Products with a constant matrix, as linear layers. Arm would take it for an activation."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from armsdk.lower.graph import kinds
from armsdk.lower.graph.pins import float_reason
from armsdk.lower.rewrite.constants import fold_constants
from armsdk.lower.rewrite.engine import is_any, rewrite_call

aten = torch.ops.aten

_PRODUCTS = kinds.families(kinds.PRODUCTS | {"addmm", "dot", "mv"})


def use_linear_layers(module: GraphModule) -> None:
    """A layer has a scale for each output, can be tuned, and runs at 16 bits on any NPU."""
    for node in list(module.graph.nodes):
        if not float_reason(node):
            use_linear_layer(module, node)
    module.graph.eliminate_dead_code()
    module.recompile()


def has_weight(node: Node) -> bool:
    """Whether it is such a product."""
    if node.target is aten.einsum.default:
        return len(node.all_input_nodes) == 2 and any(map(_is_weight, node.all_input_nodes))
    return is_any(node, _PRODUCTS) and any(map(_is_matrix, node.args[-2:]))


def use_linear_layer(module: GraphModule, product: Node) -> None:
    if not has_weight(product):
        return
    rule: Any
    if product.target is aten.einsum.default:
        is_first, rule = not _is_weight(product.all_input_nodes[-1]), _contraction
    else:
        is_first, rule = not _is_matrix(product.args[-1]), _PRODUCT_RULES[len(product.args)]
    takes_weight_for_data = _is_weight(product.all_input_nodes[0])
    if rule is _add_product and not is_first and _is_bias(product.args[0]):
        rule = _biased_product
    if rewrite_call(module, product, partial(rule, is_first)) and takes_weight_for_data:
        fold_constants(module)


def _is_weight(node: Any) -> bool:
    return bool(node.op == "get_attr" and node.meta["val"].dtype == torch.float32)


def _is_matrix(node: Any) -> bool:
    return _is_weight(node) and bool(node.meta["val"].shape[:-2].numel() == 1)


def _is_bias(node: Any) -> bool:
    return _is_weight(node) and bool(node.meta["val"].shape[:-1].numel() == 1)


def _product(weight_is_first: bool, x: Tensor, y: Tensor) -> Tensor:
    shape = torch.matmul(*(torch.empty(z.shape, device="meta") for z in (x, y))).shape
    if not weight_is_first:
        result = F.linear(x, y.reshape(x.shape[-1], -1).t())
    elif y.dim() == 1:
        result = F.linear(y, x.reshape(-1, len(y)))
    else:
        result = F.linear(y.transpose(-2, -1), x.reshape(-1, y.shape[-2])).transpose(-2, -1)
    return result if result.shape == shape else result.reshape(shape)


def _add_product(
    weight_is_first: bool, base: Tensor, x: Tensor, y: Tensor, beta: float = 1, alpha: float = 1
) -> Tensor:
    return torch.add(
        base if beta == 1 else base * beta, _product(weight_is_first, x, y), alpha=alpha
    )


def _biased_product(
    _: bool, bias: Tensor, x: Tensor, weight: Tensor, beta: float = 1, alpha: float = 1
) -> Tensor:
    return F.linear(x, weight.t() * alpha, bias.flatten().expand(weight.shape[1]) * beta)


def _contraction(weight_is_first: bool, equation: str, operands: list[Tensor], **_: Any) -> Any:
    """An einsum in which each axis of the weight is either summed or new."""
    given, arrow, wanted = equation.replace(" ", "").replace("...", "*").partition("->")
    order = -1 if weight_is_first else 1
    (x, weight), (of_x, of_weight) = operands[::order], given.split(",")[::order]
    batch = "0123456789"[: x.dim() - len(of_x) + 1]
    of_x, wanted = of_x.replace("*", batch), wanted.replace("*", batch)
    summed = [axis for axis in of_x if axis in of_weight]
    kept, new = ([axis for axis in axes if axis not in summed] for axes in (of_x, of_weight))
    if not arrow or "*" in of_weight or sorted(kept + new) != sorted(wanted):
        return NotImplemented
    sizes = dict(zip(of_x, x.shape, strict=True)), dict(zip(of_weight, weight.shape, strict=True))
    is_diagonal = len(sizes[0]) < x.dim() or len(sizes[1]) < weight.dim()
    if is_diagonal or any(sizes[0][axis] != sizes[1][axis] for axis in summed):
        return NotImplemented
    x = x.permute([of_x.index(axis) for axis in kept + summed])
    weight = weight.permute([of_weight.index(axis) for axis in new + summed])
    size = math.prod(x.shape[len(kept) :])
    result = F.linear(x.reshape(-1, size), weight.reshape(-1, size))
    result = result.reshape(*x.shape[: len(kept)], *weight.shape[: len(new)])
    return result.permute([(kept + new).index(axis) for axis in wanted])


_PRODUCT_RULES: dict[int, Any] = {2: _product, 3: _add_product}  # By the number of operands.
