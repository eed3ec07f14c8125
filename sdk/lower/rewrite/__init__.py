"""The second stage: rewrites of the float graph that keep more of a model on the NPU."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.fx import GraphModule

from armsdk.lower.graph.module_precision import check_module_names, precision_of
from armsdk.lower.graph.trail import Trail
from armsdk.lower.rewrite import (
    activations,
    convolution,
    data_movement,
    pooling,
    resize,
    transposed_convolution,
)
from armsdk.lower.rewrite.batch_norm import fold_batch_norms, scale_and_shift_norms
from armsdk.lower.rewrite.constants import fold_constants
from armsdk.lower.rewrite.engine import apply_rules
from armsdk.lower.rewrite.masks import soften_masks
from armsdk.lower.rewrite.moves import move_to_npu
from armsdk.lower.rewrite.scales import mend_scales
from armsdk.lower.rewrite.spectra import use_real_arithmetic
from armsdk.lower.rewrite.spectra.front_end import pin_front_ends
from armsdk.lower.rewrite.weight_products import use_linear_layers
from armsdk.spec.options import LowerOptions

_RULES = (activations, convolution, data_movement, pooling, resize, transposed_convolution)


def rewrite_model(
    module: GraphModule,
    samples: Sequence[tuple[Tensor, ...]],
    u55: bool,
    options: LowerOptions,
    trail: Trail,
    converts_ports: bool = True,
) -> list[str]:
    """Edit a float module that has no state, and give notes. `u55` also stands for the U65."""
    check_module_names(module, options)  # While the modules that fold away are still there.
    fold_constants(module)
    with trail.fitting_to_calibration(module):
        soften_masks(module, samples, partial(precision_of, options=options))
    use_real_arithmetic(module)
    notes = pin_front_ends(module, options)
    move_to_npu(module)
    use_linear_layers(module)
    rewrite_for_npu(module, u55)
    return notes + mend_scales(module, samples, len(trail.state), converts_ports=converts_ports)


def rewrite_for_npu(module: GraphModule, u55: bool) -> None:
    """The rewrites that are exact."""
    if module.graph.find_nodes(op="call_function", target=torch.ops.aten.conv_transpose2d.input):
        fold_batch_norms(module)  # Before a pixel shuffle comes between the two.
    apply_rules(module, {key: rule for part in _RULES for key, rule in part.rules(u55).items()})
    fold_batch_norms(module)
    scale_and_shift_norms(module)
