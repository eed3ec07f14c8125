"""The second stage: rewrites of the float graph that keep more of a model on the NPU."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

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
    recurrent,
    resize,
    single_layers,
    sizes,
    transposed_convolution,
)
from armsdk.lower.rewrite.batch_norm import fold_batch_norms, scale_and_shift_norms
from armsdk.lower.rewrite.constants import fold_constants
from armsdk.lower.rewrite.decoders.attention import group_queries
from armsdk.lower.rewrite.decoders.positions import tabulate_angles, write_rows
from armsdk.lower.rewrite.decoders.residuals import level_residual_streams
from armsdk.lower.rewrite.decoders.rms_norms import use_rms_operator
from armsdk.lower.rewrite.engine import Rules, apply_rules
from armsdk.lower.rewrite.exponentials import join_exponentials
from armsdk.lower.rewrite.masks import soften_masks
from armsdk.lower.rewrite.moves import move_to_npu
from armsdk.lower.rewrite.quantized import with_same_scales
from armsdk.lower.rewrite.scales import mend_scales
from armsdk.lower.rewrite.scales.ports import Ports
from armsdk.lower.rewrite.shared_layers import cut_shared_layers
from armsdk.lower.rewrite.spectra import use_real_arithmetic
from armsdk.lower.rewrite.spectra.front_end import pin_front_ends
from armsdk.lower.rewrite.spectra.fusion import fuse_transforms
from armsdk.lower.rewrite.weight_products import use_linear_layers
from armsdk.program.joint import Joint
from armsdk.spec.options import LowerOptions, Objective

_RULES = (
    sizes,
    activations,
    convolution,
    data_movement,
    pooling,
    recurrent,
    resize,
    transposed_convolution,
)


def rewrite_model(
    module: GraphModule,
    samples: Sequence[tuple[Tensor, ...]],
    u55: bool,
    options: LowerOptions,
    trail: Trail,
    has_cpu: bool = True,
    joint: Joint | None = None,
) -> list[str]:
    """Edit a float module that has no state, and give notes. `u55` also stands for the U65."""
    check_module_names(module, options)  # While the modules that fold away are still there.
    fold_constants(module)
    join_exponentials(module)
    group_queries(module)
    tabulate_angles(module)
    if not u55:
        write_rows(module)
    with trail.fitting_to_calibration(module):
        soften_masks(module, samples, partial(precision_of, options=options))
    if has_cpu:
        fuse_transforms(module, options)
    use_real_arithmetic(module)
    notes = pin_front_ends(module, samples, options)
    move_to_npu(module)
    use_linear_layers(module)
    use_rms_operator(module)
    notes += level_residual_streams(module, samples)
    rewrite_for_npu(module, u55, options.optimize)
    ports = Ports(module, *(joint.state_ports if joint else [len(trail.state)]))
    notes += mend_scales(ports, samples, options, converts_ports=has_cpu)
    if joint:
        cut_shared_layers(module)
    return notes


def rewrite_quantized(module: GraphModule, u55: bool) -> None:
    """For a model that comes quantized: the rewrites that need no scale of their own."""
    with_same_scales(module, _rules((single_layers, *_RULES), u55))


def _rules(parts: Sequence[ModuleType], u55: bool) -> Rules:
    """Where two have a rule for an operator, the first that takes a call gets it."""
    found: dict[Any, list[Callable[..., Any]]] = defaultdict(list)
    for part in parts:
        for key, rule in part.rules(u55).items():
            found[key].append(rule)
    return {key: partial(_first_of, rules) for key, rules in found.items()}


def _first_of(rules: Sequence[Callable[..., Any]], *args: Any, **kwargs: Any) -> Any:
    results = (rule(*args, **kwargs) for rule in rules)
    return next((result for result in results if result is not NotImplemented), NotImplemented)


def rewrite_for_npu(module: GraphModule, u55: bool, objective: Objective = "speed") -> None:
    """The rewrites that are exact."""
    if module.graph.find_nodes(op="call_function", target=torch.ops.aten.conv_transpose2d.input):
        fold_batch_norms(module)  # Before a pixel shuffle comes between the two.
    apply_rules(module, _rules(_RULES, u55))
    recurrent.shorten_steps(module, objective)
    fold_batch_norms(module)
    scale_and_shift_norms(module)
