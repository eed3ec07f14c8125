"""The second stage: rewrites of the float graph that keep more of a model on the NPU."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule
from torchao.quantization.pt2e.utils import _fuse_conv_bn_

from armsdk.lower.graph.module_precision import precision_of
from armsdk.lower.graph.trail import Trail
from armsdk.lower.rewrite import (
    activations,
    convolution,
    data_movement,
    pooling,
    resize,
    transposed_convolution,
)
from armsdk.lower.rewrite.constants import fold_constants
from armsdk.lower.rewrite.engine import apply_rules
from armsdk.lower.rewrite.masks import soften_masks
from armsdk.spec.options import LowerOptions

_RULES = (activations, convolution, data_movement, pooling, resize, transposed_convolution)


def rewrite_model(
    module: GraphModule,
    samples: Sequence[tuple[Tensor, ...]],
    u55: bool,
    options: LowerOptions,
    trail: Trail,
) -> None:
    """Edit a float module that has no state. `u55` also stands for the Ethos-U65."""
    fold_constants(module)
    with trail.fitting_to_calibration(module):
        soften_masks(module, samples, partial(precision_of, options=options))
    rewrite_for_npu(module, u55)


def rewrite_for_npu(module: GraphModule, u55: bool) -> None:
    if module.graph.find_nodes(op="call_function", target=torch.ops.aten.conv_transpose2d.input):
        _fuse_conv_bn_(module)  # The quantizer would do it too, but not across a pixel shuffle.
    apply_rules(module, {key: rule for part in _RULES for key, rule in part.rules(u55).items()})
