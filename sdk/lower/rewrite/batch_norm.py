"""Batch norms: folded into the layer before them where that is exact, or else a scale and shift.

Afterwards no norm follows a layer directly, so the quantizer finds nothing to fold.
"""

import operator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn.utils import fuse_conv_bn_weights, fuse_linear_bn_weights

from armsdk.lower.graph import kinds
from armsdk.lower.graph.editing import add_weight, calls, constant_value
from armsdk.lower.graph.kinds import named_arguments
from armsdk.lower.rewrite.engine import rewrite_call

aten = torch.ops.aten

NORMS = (aten.batch_norm.default, aten._native_batch_norm_legit_no_training.default)
# How a model with state spells one without statistics, and also an instance norm.
_OF_THE_BATCH = aten._native_batch_norm_legit.no_stats

_TERMS = ("running_mean", "running_var", "weight", "bias")


@torch.no_grad()
def fold_batch_norms(module: GraphModule) -> None:
    folded: dict[tuple[Any, ...], tuple[Node, Node]] = {}  # A pair that is called twice shares.
    for norm in calls(module, *NORMS):
        if layer := _layer_before(norm):
            _fold(module, layer, norm, folded)
    module.graph.eliminate_dead_code()
    module.recompile()


def scale_and_shift_norms(module: GraphModule) -> None:
    """Make each norm that is left a depthwise convolution, which rounds once.

    The Arm backend would take four steps, with the variance itself quantized.
    """
    for norm in calls(module, *NORMS, _OF_THE_BATCH):
        if norm.target is not _OF_THE_BATCH or len(norm.all_input_nodes[0].meta["val"]) > 1:
            rewrite_call(module, norm, partial(_scale_and_shift, norm))
    module.graph.eliminate_dead_code()
    module.recompile()


def _layer_before(norm: Node) -> Node | None:
    layer = norm.all_input_nodes[0]
    # A linear layer works on the last axis, and the norm on the second.
    is_linear = layer.target is aten.linear.default and layer.meta["val"].dim() == 2
    return layer if is_linear or kinds.kind(layer) in kinds.LAYERS - {"linear"} else None


def _fold(
    module: GraphModule, layer: Node, norm: Node, folded: dict[tuple[Any, ...], tuple[Node, Node]]
) -> None:
    """The layer gets weights of its own, since other calls may share the ones that it has."""
    of_layer, of_norm = named_arguments(layer), named_arguments(norm)
    is_batched = layer.meta["val"].dim() == of_layer["weight"].meta["val"].dim()
    if len(layer.users) > 1 or not is_batched or of_norm.get("training"):
        return
    operands = (of_layer["weight"], of_layer["bias"], *(of_norm[name] for name in _TERMS))
    values = [operand and constant_value(module, operand) for operand in operands]
    if any(operand and value is None for operand, value in zip(operands, values, strict=True)):
        return

    key = (layer.target, of_layer.get("groups"), of_norm["eps"], *operands)
    if key not in folded or folded[key][0] > layer:
        weight, bias = _folded_weights(layer, of_norm["eps"], *values)
        folded[key] = add_weight(module, layer, weight), add_weight(module, layer, bias)
    layer.args = (layer.args[0], *folded[key], *layer.args[3:])
    for user in list(norm.users):
        if user.target is operator.getitem:
            user.replace_all_uses_with(norm)
            module.graph.erase_node(user)
    norm.replace_all_uses_with(layer)
    module.graph.erase_node(norm)


def _folded_weights(layer: Node, eps: float, *values: Any) -> tuple[Tensor, Tensor]:
    weight, bias, mean, variance, gain, shift = values
    gain = torch.ones_like(mean) if gain is None else gain
    shift = torch.zeros_like(mean) if shift is None else shift
    terms = (bias, mean, variance, eps, gain, shift)
    if layer.target is aten.linear.default:
        return fuse_linear_bn_weights(weight, *terms)
    if kinds.kind(layer) not in kinds.TRANSPOSED_CONVOLUTIONS:
        return fuse_conv_bn_weights(weight, *terms)
    groups = named_arguments(layer)["groups"]
    weight, bias = fuse_conv_bn_weights(_swap_channels(weight, groups), *terms)
    return _swap_channels(weight, groups), bias


def _swap_channels(weight: Tensor, groups: int) -> Tensor:
    """Between (inputs, outputs of a group, ...) and (outputs, inputs of a group, ...)."""
    return weight.reshape(groups, -1, *weight.shape[1:]).transpose(1, 2).flatten(0, 1)


def _scale_and_shift(
    norm: Node,
    x: Tensor,
    gain: Tensor | None,
    shift: Tensor | None,
    mean: Any,
    variance: Any,
    *_: Any,
) -> object:
    arguments = named_arguments(norm)
    channels, eps = x.shape[1], arguments["eps"]
    is_image = x.dim() == 4 and len(x) == 1
    image = x if is_image else x.transpose(0, 1).reshape(1, channels, len(x), -1)
    if arguments.get("training"):  # It keeps no statistics, and takes those of the batch.
        image = F.instance_norm(image, weight=gain, bias=shift, eps=eps)
    else:
        scale = (variance + eps).rsqrt() if gain is None else gain * (variance + eps).rsqrt()
        offset = -mean * scale if shift is None else shift - mean * scale
        if all(term.op == "get_attr" for term in norm.all_input_nodes[1:]):
            image = F.conv2d(image, scale.reshape(-1, 1, 1, 1), offset, groups=channels)
        else:
            image = image * scale.reshape(1, -1, 1, 1) + offset.reshape(1, -1, 1, 1)
    result = image if is_image else image.reshape(channels, len(x), *x.shape[2:]).transpose(0, 1)
    return result if norm.target is aten.batch_norm.default else (result, None, None)
