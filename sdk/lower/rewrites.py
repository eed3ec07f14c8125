"""All the rewrites that keep more of a model on the NPU."""

import torch
from torch.fx import GraphModule
from torchao.quantization.pt2e.utils import _fuse_conv_bn_

from armsdk.lower.passes import (
    activations,
    convolution,
    data_movement,
    pooling,
    resize,
    transposed_convolution,
)
from armsdk.lower.rewriting import apply_rules

_PASSES = (activations, convolution, data_movement, pooling, resize, transposed_convolution)


def rewrite_for_npu(module: GraphModule, u55: bool) -> None:
    """Edit a float module. `u55` also stands for the Ethos-U65, which has the same operators."""
    if module.graph.find_nodes(op="call_function", target=torch.ops.aten.conv_transpose2d.input):
        _fuse_conv_bn_(module)  # The quantizer would do it too, but not across a pixel shuffle.
    apply_rules(module, {key: rule for part in _PASSES for key, rule in part.rules(u55).items()})
