"""What a float operator may give whose result depends on the order and the width of its sums."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from armsdk.lower.check.witnesses import Allowed
from armsdk.lower.graph import kinds
from armsdk.lower.graph.listing import Call, Ref
from armsdk.program.fast_kernels import LANES, MOST_TERMS
from armsdk.program.plan import Array
from armsdk.stages.spectrum_call import as_lowered

_PRODUCTS = kinds.PRODUCTS | {"addmm", "einsum", "linear"}
_SOFTMAXES = kinds.SOFTMAXES | {"log_softmax", "_log_softmax"}
_NORMS = frozenset({"layer_norm", "group_norm"})
_SUMMING = (
    *(_PRODUCTS | _SOFTMAXES | _NORMS),
    *kinds.CONVOLUTIONS,
    *("cumsum", "logsumexp", "mean", "std", "sum", "var"),
    "scaled_dot_product_attention",
)
_ROUNDING = 2.0**-24  # Of one addition in float32.
_LEAST_EXPONENTIAL = math.exp(-80)  # The fast softmax gives zero below this.


def with_exact_sums(allowed: Allowed, call: Call, values: dict[str, Any]) -> Allowed:
    """Reaches from PyTorch's result to those in float64 and on dense copies of the operands."""
    if call.operator not in _SUMMING:
        return allowed
    others = np.stack([_evaluate(call, values, x) for x in (Tensor.double, _densely_copied)])
    with np.errstate(invalid="ignore"):
        moved = np.nan_to_num(others - allowed.centre, posinf=0, neginf=0)
    low, high = allowed.low + moved.min(0, initial=0), allowed.high + moved.max(0, initial=0)
    return Allowed(allowed.centre, low, high)


def _densely_copied(x: Tensor) -> Tensor:
    """The strides choose the routine, and so the order of its sums."""
    return x.clone(memory_format=torch.contiguous_format)


def fast_kernel_error(call: Call, values: dict[str, Any], result: Array) -> Array | float:
    """Each addition in turn may lose a rounding of all that is summed."""
    operands = [values[name] for name in call.operands]
    size = np.abs(np.nan_to_num(result, posinf=0, neginf=0))
    if call.operator in _PRODUCTS:
        depth = max(math.prod(x.shape[-1:]) for x in operands)
        if call.operator != "einsum":
            depth = values[call.args[call.operator == "addmm"].name].shape[-1]
        total = np.nan_to_num(_evaluate(call, values, Tensor.abs), posinf=0)
        return np.asarray(np.abs(total) * (min(depth, MOST_TERMS) + 1) * _ROUNDING)
    if call.operator == "features":
        given = (values[x.name].numpy(force=True) if isinstance(x, Ref) else x for x in call.args)
        signal, *settings = given
        return 2 * as_lowered(*settings).rounding(signal)  # PyTorch's own FFT errs as much.
    if call.operator in _SOFTMAXES:
        error = _in_lanes(result.shape[call.args[1]] if result.ndim else 1)
        return error if "log" in call.operator else error * size + _LEAST_EXPONENTIAL
    if call.operator == "layer_norm":
        return _in_lanes(math.prod(call.args[1])) * float(size.max(initial=0))
    if call.operator == "group_norm":
        return _in_lanes(math.prod(result.shape[1:]) // call.args[1]) * float(size.max(initial=0))
    return 0


def _in_lanes(length: int) -> float:
    """With the few roundings around the sum."""
    return (min(length / LANES, MOST_TERMS) + 4) * _ROUNDING


def _evaluate(call: Call, values: dict[str, Any], change: Callable[[Tensor], Tensor]) -> Array:
    def changed(name: str) -> Any:
        value = values[name]
        return change(value) if torch.is_tensor(value) and value.is_floating_point() else value

    return np.asarray(call.evaluate(changed).double().numpy(force=True))
