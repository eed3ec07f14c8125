"""Layer, group, instance and batch normalization."""

from collections.abc import Sequence

import numpy as np

from armsdk.generate.kernels.c_text import literal
from armsdk.generate.kernels.formulas import (
    REAL,
    Operand,
    assign,
    map_elements,
    require_real,
)
from armsdk.generate.kernels.function import Function, View
from armsdk.generate.kernels.reductions import call_on_rows, per_row, row_axes
from armsdk.generate.kernels.registry import binds


def _normalize(
    function: Function,
    views: Sequence[View],
    axes: Sequence[int],
    affine: Sequence[View | None],
    epsilon: float,
) -> None:
    out, x = views
    mean, factor = (per_row(statistic, x, axes) for statistic in function.outputs[1:])
    weight = np.broadcast_to(function.optional(affine[0], 1), x.shape)
    bias = np.broadcast_to(function.optional(affine[1], 0), x.shape)
    operands = [out, mean, factor, x, weight, bias]
    require_real(*operands)
    call_on_rows(function, "armsdk_normalize", operands, axes, float(epsilon))


@binds("native_layer_norm.out")
def layer_norm(
    function: Function,
    x: View,
    shape: tuple[int, ...],
    weight: View | None,
    bias: View | None,
    epsilon: float,
) -> None:
    axes = row_axes(x, tuple(range(-len(shape), 0)))
    _normalize(function, [function.out, x], axes, [weight, bias], epsilon)


@binds("native_group_norm.out")
def group_norm(
    function: Function,
    x: View,
    weight: View | None,
    bias: View | None,
    _batches: int,
    channels: int,
    _positions: int,
    groups: int,
    epsilon: float,
) -> None:
    batches, _, *spatial = x.shape
    grouped = (batches, groups, channels // groups, *spatial)
    per_channel = (groups, channels // groups, *[1] * len(spatial))
    affine = [None if part is None else part.reshape(per_channel) for part in (weight, bias)]
    views = [function.out.reshape(grouped), x.reshape(grouped)]
    _normalize(function, views, range(2, len(grouped)), affine, epsilon)


@binds("_native_batch_norm_legit.no_stats_out")
def batch_norm_on_own_statistics(
    function: Function,
    x: View,
    weight: View | None,
    bias: View | None,
    _training: bool,
    _momentum: float,
    epsilon: float,
) -> None:
    """InstanceNorm is exported as this."""
    affine = [None if part is None else _per_channel(part, x) for part in (weight, bias)]
    _normalize(function, [function.out, x], [0, *range(2, x.ndim)], affine, epsilon)


@binds("_native_batch_norm_legit_no_training.out")
def batch_norm(
    function: Function,
    x: View,
    weight: View | None,
    bias: View | None,
    mean: View,
    variance: View,
    _momentum: float,
    epsilon: float,
) -> None:
    require_real(function.out)
    operands: list[Operand] = [
        x,
        _per_channel(mean, x),
        _per_channel(variance, x),
        1 if weight is None else _per_channel(weight, x),
        0 if bias is None else _per_channel(bias, x),
    ]
    expression = f"(a - b) / sqrt(c + {literal(epsilon)}) * d + e"
    map_elements(function, function.out, expression, operands, REAL)
    for statistic in function.outputs[1:]:
        assign(function, statistic, 0)


def _per_channel(values: View, x: View) -> View:
    return values.reshape(-1, *[1] * (x.ndim - 2))
